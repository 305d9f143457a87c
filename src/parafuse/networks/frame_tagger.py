"""The detector's network: a small head on the lower layers of a frozen Whisper encoder."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from parafuse.detection.detector_file import DEFAULT_REVISIONS, DetectorFile, TaggerSettings
from parafuse.detection.postprocessing import FIRST_KIND
from parafuse.errors import InputError
from parafuse.io.audio import SAMPLE_RATE
from parafuse.networks.encoders.pretrained import (
    EncoderSource,
    compute_weights_digest,
    load_encoder,
)
from parafuse.networks.encoders.whisper import Whisper
from parafuse.networks.onnx_export import export_onnx

DILATIONS = (1, 2, 4, 8, 16, 32, 2)  # in frames; together 1.3 s of context on each side


class TaggerHead(nn.Module):
    """Maps an encoder's hidden states to frame logits: activity, onset, offset, then the kinds.

    Args:
        input_width: The total number of units of the hidden states.
        hidden_width: The number of units of each residual block.
        kind_count: The number of event kinds.
        dropout: The probability of dropping an input unit for a whole clip.
    """

    def __init__(
        self, input_width: int, hidden_width: int, kind_count: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.project = nn.Linear(input_width, hidden_width)
        self.blocks = nn.ModuleList(_DilatedBlock(hidden_width, d, dropout) for d in DILATIONS)
        self.output = nn.Sequential(
            nn.LayerNorm(hidden_width), nn.Linear(hidden_width, FIRST_KIND + kind_count)
        )

    def forward(self, states: Sequence[Tensor], mask: Tensor) -> Tensor:
        """Map each layer's (clip, frame, unit) `states` to (clip, frame, logit).

        The (clip, frame) padding `mask` is true for the frames that hold audio.
        """
        normalized = [functional.layer_norm(state, [int(state.shape[2])]) for state in states]
        inputs = torch.cat(normalized, dim=2)
        if self.training:  # one mask for all frames, so the head cannot rely on a speaker's units
            inputs = inputs * functional.dropout(torch.ones_like(inputs[:, :1]), self.dropout)
        hidden = self.project(inputs)
        for block in self.blocks:
            hidden = hidden + block(hidden, mask)
        logits: Tensor = self.output(hidden)
        return logits


class _DilatedBlock(nn.Module):
    """A dilated convolution of 3 taps, as a matrix product, which trains several times faster."""

    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.dilation, self.dropout = dilation, dropout
        self.norm = nn.LayerNorm(width)
        self.mix, self.output = nn.Linear(3 * width, width), nn.Linear(width, width)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """Return the residual of (clip, frame, unit) `hidden`, with zeros as padding."""
        center, dilation = self.norm(hidden) * mask[..., None], self.dilation
        padded = functional.pad(center, (0, 0, dilation, dilation))
        taps = torch.cat([padded[:, : -2 * dilation], center, padded[:, 2 * dilation :]], dim=2)
        residual: Tensor = self.output(functional.gelu(self.mix(taps)))
        return residual * functional.dropout(
            torch.ones_like(residual[:, :1]), self.dropout / 2, self.training
        )


def build_tagger(
    encoder: str,
    depth: int,
    hidden: int,
    kinds: int,
    dropout: float = 0.0,
    revision: str | None = None,
) -> tuple[Whisper, TaggerHead]:
    """Load the frozen encoder, and create an untrained head for it.

    Args:
        encoder: A Whisper model: a directory, or a name on the Hugging Face hub.
        depth: The number of encoder layers to run.
        hidden: The width of the head.
        kinds: The number of event kinds.
        dropout: See `TaggerHead`.
        revision: The encoder's commit on the hub; by default, that in `DEFAULT_REVISIONS`.

    Raises:
        InputError: The encoder cannot be loaded, or is not a Whisper model.
    """
    source = EncoderSource(encoder, revision or DEFAULT_REVISIONS.get(encoder))
    if not isinstance(whisper := load_encoder(source, depth), Whisper):
        raise InputError(f"the detector needs a Whisper encoder, got {encoder}")
    return whisper, TaggerHead(whisper.width * (depth + 1), hidden, kinds, dropout)


def resolve_encoder_revision(encoder: str) -> str | None:
    """Return the hub commit that `build_tagger` has loaded for `encoder`; None for a directory."""
    config_path = EncoderSource(encoder, DEFAULT_REVISIONS.get(encoder)).get_file_path(
        "config.json"
    )
    # The hub's cache holds a file at snapshots/<commit>/<name>.
    return None if Path(encoder).expanduser().is_dir() else config_path.parent.name


def convert_to_scores(logits: Tensor) -> Tensor:
    """Apply a sigmoid to the activity, onset and offset `logits`, and a softmax to the kinds."""
    kind_scores = logits[..., FIRST_KIND:].softmax(dim=-1)
    return torch.cat([logits[..., :FIRST_KIND].sigmoid(), kind_scores], dim=-1)


def export_tagger(file: DetectorFile) -> bytes:
    """Export `file` as a graph from (1, sample) audio to (1, frame, score) probabilities.

    Raises:
        InputError: The encoder cannot be loaded, or its weights differ from those of training.
    """
    settings = TaggerSettings.from_dict(file.settings["network"])
    kind_count = len(file.settings["kinds"])
    encoder, head = build_tagger(
        settings.encoder, settings.depth, settings.hidden, kind_count, revision=settings.revision
    )
    if compute_weights_digest(encoder) != file.settings["encoder_weights"]:
        raise InputError(
            f"the weights of {settings.encoder} are not those that the detector was trained on"
        )
    head.load_state_dict({name: torch.tensor(array) for name, array in file.weights.items()})
    return export_onnx(_WindowTagger(encoder, head), [(torch.zeros(1, SAMPLE_RATE), [1])])


class _WindowTagger(nn.Module):
    def __init__(self, encoder: Whisper, head: TaggerHead) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, waveform: Tensor) -> Tensor:
        return convert_to_scores(self.head(*self.encoder(waveform)))
