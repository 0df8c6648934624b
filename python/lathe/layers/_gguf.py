"""The matmuls of one step of a GGUF model, which names its weights but has no graph."""

import re
from pathlib import Path

import gguf

from .._problems import Filter, Input, Options, Product
from ._suite import Suite

# Tables that are indexed, and other matrices that no product reads.
NOT_MULTIPLIED = re.compile(r"embd|embed|token_types|rel_b|norm|conv|lerp|ssm_[ad]$|\.bias$")


def read(path: Path, tokens: int) -> Suite:
    try:
        model = gguf.GGUFReader(path)
    except (IndexError, KeyError, ValueError) as error:
        raise ValueError(f"this is not a whole GGUF file: {error}") from error

    def setting(key: str, default: object) -> object:
        return model.fields[key].contents() if key in model.fields else default

    if setting("split.count", 1) not in (0, 1):
        raise ValueError("this is one part of a split model: merge the parts first")
    architecture = setting("general.architecture", "")
    names = {tensor.name for tensor in model.tensors}
    head_is_tied = "output.weight" not in names and setting(f"{architecture}.attention.causal", True)
    experts_used = setting(f"{architecture}.expert_used_count", None)

    suite = Suite(f"One step of {path.name}, with n={tokens}.")
    for tensor in sorted(model.tensors, key=lambda tensor: not tensor.name.startswith("blk.")):
        stem = tensor.name.removesuffix(".weight")
        shape = tuple(int(size) for size in reversed(tensor.shape))
        count = 1
        if stem == "token_embd" and head_is_tied:
            stem = "output"
        if stem.endswith("_exps") and isinstance(experts_used, int):
            shape, count = shape[1:], experts_used
        if len(shape) > 2 and not stem.endswith(".bias"):
            suite.leave_out(tensor.name, "GGUF does not say how weights of more than two axes are applied")
        if len(shape) != 2 or NOT_MULTIPLIED.search(stem):
            continue
        w = Filter(shape, tensor.tensor_type.name, shape[:1] if f"{stem}.bias" in names else None)
        try:
            problem = Product(packed=True).problem(w, Input((tokens, shape[1]), "f32"), Options())
        except ValueError as error:
            suite.leave_out(tensor.name, str(error))
        else:
            suite.add(re.sub(r"(blk|blocks|layers)\.\d+\.", "", stem), problem.text, count)
    return suite
