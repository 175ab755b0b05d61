"""One loaded version, and the mapping between JSON and its tensors."""

import base64

import tensorflow as tf
from rest import RequestError


class Servable:
    def __init__(self, name, version, folder, flags):
        self.name, self.version = name, version
        tf.config.threading.set_intra_op_parallelism_threads(flags.tensorflow_intra_op_parallelism)
        tf.config.threading.set_inter_op_parallelism_threads(flags.tensorflow_inter_op_parallelism)
        self._loaded = tf.saved_model.load(str(folder), tags=["serve"])
        self.signatures = self._loaded.signatures

    def predict(self, request, largest):
        key = request.get("signature_name") or "serving_default"
        if key not in self.signatures:
            raise RequestError(f'Serving signature name: "{key}" not found in signature def')
        if "instances" in request and "inputs" in request:
            raise RequestError("Not formatted correctly expecting only 'inputs' or 'instances'")
        if "instances" not in request and "inputs" not in request:
            raise RequestError("Missing 'inputs' or 'instances' key")
        by_rows = "instances" in request
        signature = self.signatures[key]
        try:
            inputs = _tensors(request, signature.structured_input_signature[1])
            size = max(len(tensor) if tensor.shape else 0 for tensor in inputs.values())
            if largest and size > largest:
                raise ValueError(f"Task size {size} is larger than maximum input batch size")
            outputs = {name: value.numpy().tolist() for name, value in signature(**inputs).items()}
        except (KeyError, TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
            raise RequestError(str(error)) from None
        if len(outputs) == 1:
            answer = next(iter(outputs.values()))
        elif by_rows:
            rows = zip(*outputs.values(), strict=True)
            answer = [dict(zip(outputs, row, strict=True)) for row in rows]
        else:
            answer = outputs
        return {"predictions" if by_rows else "outputs": answer}


def _tensors(request, specs):
    columns = request.get("inputs")
    if "instances" in request:
        columns = rows = request["instances"]
        if not rows or not isinstance(rows, list):
            raise ValueError("No values in 'instances' array")
        if _named(rows[0]):
            columns = {name: [row[name] for row in rows] for name in specs}
    if not _named(columns):
        if len(specs) > 1:
            raise ValueError("instances is a plain list, but expecting list of objects")
        columns = dict.fromkeys(specs, columns)
    return {name: tf.constant(_decoded(columns[name]), spec.dtype) for name, spec in specs.items()}


def _named(value):
    return isinstance(value, dict) and "b64" not in value


def _decoded(value):
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return base64.b64decode(value["b64"]) if isinstance(value, dict) else value
