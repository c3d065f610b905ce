"""The host's side of the layer coder: fitting it to a model's frames, and decoding what it sends."""

from specinf_host.codec.codec import Codec
from specinf_host.codec.decoder import CorruptLayer, Decoder
from specinf_host.codec.encoder import DesktopCoder
from specinf_host.codec.fitting import fit_codec, fit_to_coefficients

__all__ = ["Codec", "CorruptLayer", "Decoder", "DesktopCoder", "fit_codec", "fit_to_coefficients"]
