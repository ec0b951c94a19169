"""Ray Train's backend. Its controller process imports this module, so it does not import torch."""

from ray.train.backend import Backend, BackendConfig


class _GpuSharingBackend(Backend):
    share_cuda_visible_devices = True  # NCCL needs this for direct transfers between GPUs.


class GpuSharingConfig(BackendConfig):
    """Replaces `TorchConfig`, whose rendezvous server listens on every network interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _GpuSharingBackend
