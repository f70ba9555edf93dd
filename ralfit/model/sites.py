"""A model's probed modules, as plain data that a flow can read without importing torch."""

from pydantic import BaseModel


class Site(BaseModel):
    """One attention or FFN module."""

    kind: str
    layer: int
    matrices: dict[str, str]  # role (q, k, v, o; g, u, d) -> module name
    shapes: dict[str, tuple[int, int]]  # module name -> inputs, outputs

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.layer}"

    def has_any(self, roles: str) -> bool:
        return not set(roles).isdisjoint(self.matrices)

    @property
    def output(self) -> str:
        """The matrix whose output is the module's."""
        return self.matrices.get("o") or self.matrices["d"]


class ModuleMap(BaseModel):
    sites: list[Site]
    missed: list[str]  # modules with no matrix that LoRA can adapt, such as fused experts
