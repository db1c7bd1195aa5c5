import torch

from nodule_data.train.fit.optimizer import Muon


def test_muon_steps_as_torchs_own_does():
    torch.manual_seed(0)
    shapes = [(16, 8, 3, 3), (16, 8, 3, 3), (48, 8, 1, 1)]
    ours = [torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_() for shape in shapes]
    theirs = [kernel.detach().flatten(1).clone().requires_grad_() for kernel in ours]
    optimizers = (
        Muon([{"params": ours, "muon": True}], 0.1, (0.9, 0.99), weight_decay=0.2),
        torch.optim.Muon(theirs, 0.1, weight_decay=0.2, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for kernel, matrix in zip(ours, theirs, strict=True):
            kernel.grad = torch.randn_like(kernel)
            matrix.grad = kernel.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    for kernel, matrix in zip(ours, theirs, strict=True):
        torch.testing.assert_close(kernel.flatten(1), matrix, atol=0.005, rtol=0)  # torch's works in bfloat16
