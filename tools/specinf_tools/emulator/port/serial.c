// The serial port, which behaves like USB's. Its far end is the terminal that QEMU has as standard I/O.
#include <string.h>

#include "py/mphal.h"
#include "py/mperrno.h"
#include "py/ringbuf.h"
#include "py/runtime.h"
#include "py/stream.h"

#define BUFFER_BYTES 4096
#define WRITE_TIMEOUT_MS 500 // MicroPython's own, on USB

static uint8_t received_bytes[BUFFER_BYTES], unsent[BUFFER_BYTES];
static ringbuf_t received = {received_bytes, sizeof(received_bytes)};
static volatile size_t unsent_count;
static int input, output;
static volatile bool booted;
volatile bool serial_deaf;

void serial_start(void) {
    input = desktop_open(":tt", OPEN_READ);
    output = desktop_open(":tt", OPEN_WRITE);
}

static size_t receive(void) {
    static uint8_t arrived[BUFFER_BYTES];
    // USB is not there until a board has booted, so an early Ctrl-C must wait and not be taken for data.
    if (mp_interrupt_char >= 0) {
        booted = true;
    } else if (!booted) {
        return 0;
    }
    size_t count = desktop_transfer(SYS_READ, input, arrived, ringbuf_free(&received));
    if (count == 0 && desktop_call(SYS_ERRNO, 0, 0, 0) == MP_EIO) {
        desktop_exit(); // the terminal is gone, and so is whoever started QEMU
    }
    for (size_t index = 0; index < count && !serial_deaf; index++) {
        if (arrived[index] == mp_interrupt_char) {
            mp_sched_keyboard_interrupt();
        } else {
            ringbuf_put(&received, arrived[index]);
        }
    }
    return count;
}

static size_t send(void) {
    size_t count = unsent_count ? desktop_transfer(SYS_WRITE, output, unsent, unsent_count) : 0;
    unsent_count -= count;
    memmove(unsent, unsent + count, unsent_count);
    return count;
}

bool serial_exchange(void) {
    return receive() + send() > 0;
}

uintptr_t mp_hal_stdio_poll(uintptr_t asked) {
    bool readable = ringbuf_avail(&received) > 0, writable = unsent_count < BUFFER_BYTES;
    return asked & (readable * MP_STREAM_POLL_RD | writable * MP_STREAM_POLL_WR);
}

int mp_hal_stdin_rx_chr(void) {
    int byte;
    booted = true;
    while ((byte = ringbuf_get(&received)) < 0) {
        mp_event_wait_indefinite();
    }
    return byte;
}

// A port that nobody reads holds a write up for a while, and then cuts it short.
mp_uint_t mp_hal_stdout_tx_strn(const char *bytes, size_t count) {
    size_t written = 0;
    uint32_t progress_ms = mp_hal_ticks_ms();
    while (written < count && mp_hal_ticks_ms() - progress_ms < WRITE_TIMEOUT_MS) {
        uint32_t state = interrupts_off();
        size_t taken = MIN(count - written, BUFFER_BYTES - unsent_count);
        memcpy(unsent + unsent_count, bytes + written, taken);
        unsent_count += taken;
        send();
        interrupts_restore(state);
        written += taken;
        if (taken) {
            progress_ms = mp_hal_ticks_ms();
        } else {
            clock_idle(1);
        }
    }
    return written;
}
