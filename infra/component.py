"""What every cloud's Pulumi components share."""

from typing import Any

import pulumi


class StepComponent(pulumi.ComponentResource):
    outputs: dict[str, Any]
    """What the step's `declare` returns. `_finish` sets it."""

    def _finish(self, **outputs: Any) -> None:
        self.outputs = outputs
        self.register_outputs(outputs)
