import numpy as np
import pytest

from simlab import InputError
from simlab.adversaries.replay import Replay
from support import play_game


class TableHarness:
    """A helper that writes a table and reads its columns `x` and `y` through `replay`."""

    def __init__(self, directory):
        self.file = directory / "my table.csv"

    def write_file(self, content):
        self.file.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.file

    def build_replay(self, content, **parameters):
        return Replay(
            **{"file": self.write_file(content), "example": "x", "label": "y", **parameters}
        )

    def read_columns(self, content, **parameters):
        """Return one list per example coordinate, followed by the list of labels."""
        game = self.play_game(content, **parameters)
        return np.column_stack([game.examples, game.labels]).T.tolist()

    def build_config(self, content, **parameters):
        return {
            "type": "replay",
            "file": self.write_file(content),
            "example": "x",
            "label": "y",
            **parameters,
        }

    def play_game(self, content, **parameters):
        adversary = self.build_config(content, **{"keep_incomplete": False, **parameters})
        return play_game(adversary=adversary, function_class="none")

    def get_notes(self, content, **parameters):
        metadata = self.build_replay(content, **parameters).describe(None)
        return " ".join(metadata.notes + metadata.hindsight_notes)

    def get_error(self, content, label_range=None, **parameters):
        with pytest.raises(InputError) as error_info:
            self.build_replay(content, **parameters).describe(label_range)
        return str(error_info.value).replace(str(self.file), "FILE")


@pytest.fixture
def tables(tmp_path):
    return TableHarness(tmp_path)
