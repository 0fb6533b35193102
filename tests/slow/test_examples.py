"""The example that trains a real model."""

import re

import pytest

from support import FASHION_MNIST, ROOT, run_python

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.timeout(900)]


@pytest.mark.skipif(not FASHION_MNIST.is_dir(), reason="dev.py installs the data only on Debian")
def test_the_example_learns_fashion_mnist_through_eight_workers():
    output, _ = run_python(ROOT / "examples/fashion_mnist.py", FASHION_MNIST)
    assert float(re.search(r"epoch 2: accuracy ([\d.]+)%", output)[1]) > 80
