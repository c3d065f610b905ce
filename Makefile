# Each target sets up what it needs in .venv.

PYTHON ?= python3
BIN := .venv/bin

# What the tests need beside Python: the emulated board's tools, a broker and a browser.
# Ubuntu's Chromium is a snap, so there the browser's tests use one only if it is already installed.
APT_PACKAGES := qemu-system-arm gcc-arm-none-eabi libnewlib-arm-none-eabi mosquitto openssl \
	$(shell grep -qsx 'ID=debian' /etc/os-release && echo chromium)
SUDO := $(shell [ "$$(id -u)" = 0 ] || echo sudo)

.PHONY: demo test check programs

demo: .venv/core
	@$(BIN)/specinf-host replay

test: .venv/dev programs
	-$(BIN)/python -m specinf_tools.emulator
	PATH="$$PATH:/usr/sbin" $(BIN)/pytest --dist loadgroup --numprocesses auto --maxprocesses 4 $(TESTS)

check: .venv/dev .venv/micropython-stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --config-file boards/mypy.ini

programs:
	@if command -v apt-get >/dev/null && \
		[ "$$(dpkg-query -Wf '$${db:Status-Status}\n' $(APT_PACKAGES) 2>&1 | sort -u)" != installed ]; then \
		$(SUDO) apt-get update; \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(APT_PACKAGES); \
	fi

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/pip
	@echo "Installing specinf into .venv"
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/core

# These stand in for the standard library, so they stay out of the host's sight.
.venv/micropython-stubs: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --target $@ 'micropython-rp2-stubs==1.29.*'
