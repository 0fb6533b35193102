"""torch's modes, tables and classes are changed inside main(), and the dataset holds tensors and a model."""

import torch
from _workers import show
from torch.utils.data import DataLoader
from torch.utils.data._utils.collate import default_collate_fn_map


class Box:
    def __init__(self, size):
        self.size = size


def modes():
    values = torch.tensor([1 / 3])
    described = values.dtype, repr(values), torch.is_grad_enabled(), torch.get_num_threads()
    return described, torch.are_deterministic_algorithms_enabled(), hasattr(values, "halved") and values.halved().item()


def main():
    weights = torch.arange(6.0)
    rows, tagged = weights.view(2, 3).t(), torch.ones(1, requires_grad=True)
    tagged.origin, tagged.grad = "camera", torch.tensor([4.0])
    model = torch.nn.Linear(1, 1).eval()
    torch.nn.init.constant_(model.weight, 2), torch.nn.init.zeros_(model.bias)
    model.register_forward_hook(lambda module, inputs, output: output + offset)
    epoch = torch.zeros(1).share_memory_()

    def tensors():
        weights[1] += 10
        epoch.add_(1)
        return rows[1].tolist(), rows.stride(), tagged.origin, tagged.grad.item(), model(tagged).item(), model.training

    for offset in (1, 2):
        show(tensors)
        print(offset, weights[1].item(), epoch.item())
        model.weight.data += 1

    torch.set_default_dtype(torch.float64)
    torch.set_printoptions(precision=2)
    torch.Tensor.halved = lambda self: self / 2
    default_collate_fn_map[Box] = lambda boxes, collate_fn_map: [box.size for box in boxes]
    try:
        with torch.no_grad():
            show(modes)
        print(*DataLoader([(Box(1), 0.5), (Box(2), 1.5)], batch_size=2, num_workers=1))
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_printoptions(profile="default")
        del torch.Tensor.halved, default_collate_fn_map[Box]
    show(modes)


if __name__ == "__main__":
    main()
