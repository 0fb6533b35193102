"""Each recipe of docs/frameworks.md runs as a script of its own, and our hosts serve its loaders."""

import re
import shlex
import textwrap

import pytest
from PIL import Image

from support import ROOT, WINDOWS, run_python, write

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.timeout(900)]

SECTIONS = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/frameworks.md").read_text("utf-8")))
# It does what `run --explain` does, but leaves the call of install() to the recipe.
EXPLAIN = """
from spawnloader._cli import reports

reports.request(reports.Wanted(explain=True, stats=False, trace=None))
reports.start()
"""
DATASET = """
import torch

dataset = [{"x": torch.rand(4), "labels": torch.tensor(number)} for number in range(16)]
"""
# What the reader of each recipe is taken to have.
GIVEN = {
    "Lightning": """
        import lightning

        class Model(lightning.LightningModule):
            def training_step(self, batch):
                return self.layer(batch["x"]).sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.01)

        model = Model()
        model.layer = torch.nn.Linear(4, 1)
    """,
    "The Transformers Trainer": """
        class Model(torch.nn.Linear):
            def forward(self, x, labels):
                return {"loss": super().forward(x).square().mean()}

        model = Model(4, 1)
    """,
    "Ultralytics": """
        from ultralytics.utils import USER_CONFIG_DIR, callbacks

        (USER_CONFIG_DIR / "Arial.ttf").touch()  # It would otherwise be downloaded.
        # It keeps its workers on a GPU. This stands in for having one.
        callbacks.default_callbacks["on_pretrain_routine_start"].append(lambda run: setattr(run.args, "workers", 2))
    """,
    "fastai": "model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 2))",
    "MONAI": "volumes = [{'image': torch.rand(1, 4, 4, 4)} for _ in range(8)]",
}


def block(section, language):
    [code] = re.findall(rf"(?ms)^```{language}\n(.*?)^```", SECTIONS[section])
    return code


def recipe(section):
    code = block(section, "python").replace("workers=8", "workers=2")
    return DATASET + textwrap.dedent(GIVEN.get(section, "")) + "\n" + code


def served_loaders(report):
    """How many loaders the report explains. Each must have our workers."""
    verdicts = re.findall(r"spawnloader: loader \d+, .*?: (.*)", report)
    assert all(each.startswith("served by spawnloader, with") for each in verdicts), report
    return len(verdicts)


@pytest.fixture
def _pictures(folder):
    for number in range(12):
        path = folder / f"pictures/{'ab'[number % 2]}/{number}.jpg"
        write(path.with_suffix(".txt"), "0 0.5 0.5 0.4 0.4\n")
        Image.new("RGB", (64, 64), (20 * number, 0, 0)).save(path)
    write("data.yaml", f"path: {folder.as_posix()}\ntrain: pictures\nval: pictures\nnames: [box]\n")


@pytest.mark.usefixtures("_pictures")
@pytest.mark.parametrize("section", [name for name in SECTIONS if name not in ("Jupyter", "torchrun")])
def test_a_recipe_runs_on_our_hosts(section, folder):
    offline = {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(folder), "HF_HUB_OFFLINE": "1"}
    script = write("train.py", EXPLAIN + recipe(section))
    assert served_loaders(run_python(script, env=offline | {"PYTHONUTF8": "1"}, encoding="utf-8")[1])


def test_the_jupyter_recipe():
    import nbclient
    from nbformat import v4

    notebook = v4.new_notebook(cells=[v4.new_code_cell(EXPLAIN + recipe("Jupyter"))])
    nbclient.NotebookClient(notebook, kernel_name="python3", timeout=300, startup_timeout=300).execute()
    printed = "".join(output.get("text", "") for output in notebook.cells[0].outputs)
    assert "loading 7" in printed
    assert served_loaders(printed) == 1


@pytest.mark.skipif(WINDOWS, reason="torchrun's store needs libuv")
def test_the_torchrun_recipe():
    write("train.py", recipe("torchrun"))
    command = block("torchrun", "sh").replace("--standalone", "--standalone --local-addr=127.0.0.1")
    _, *arguments = shlex.split(command.replace(" run ", " run --explain "))
    assert served_loaders(run_python(*arguments)[1]) == 2
