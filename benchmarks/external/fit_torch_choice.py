"""A nested logit with standard errors by torch-choice, in float64, by full-batch L-BFGS.

Every alternative must be in a nest and available: its mask overflows once a λ is under 0.5.
"""

import numpy as np
import torch
from serving import Fit, nest_members, serve
from torch_choice.data import ChoiceDataset, JointDataset
from torch_choice.model import NestedLogitModel
from torch_choice.utils.std import parameter_std


def prepare(arrays: dict[str, np.ndarray]) -> Fit:
    torch.set_default_dtype(torch.float64)
    x, members = torch.from_numpy(arrays["x"]), nest_members(arrays)
    cases, width, size = x.shape
    chosen, sessions = torch.from_numpy(arrays["chosen"]).long(), torch.arange(cases)
    items = ChoiceDataset(
        chosen,
        num_items=width,
        session_index=sessions,
        itemsession_x=x,
    )
    batch = JointDataset(nest=ChoiceDataset(chosen.clone()), item=items)[sessions]

    def loss(model: NestedLogitModel) -> torch.Tensor:
        return model.negative_log_likelihood(batch, chosen)

    def fit(method: str, tolerance: float, threads: int) -> np.ndarray:
        torch.set_num_threads(threads)
        model = NestedLogitModel(
            dict(enumerate(members)),
            nest_coef_variation_dict={},
            nest_num_param_dict={},
            item_coef_variation_dict={"itemsession_x": "constant"},
            item_num_param_dict={"itemsession_x": size},
            item_weight_initialization="zero",
        )
        optimiser = torch.optim.LBFGS(
            model.parameters(),
            max_iter=500,
            tolerance_grad=tolerance,
            tolerance_change=0,
            line_search_fn="strong_wolfe",
        )

        def closure() -> torch.Tensor:
            optimiser.zero_grad()
            mean = loss(model) / cases
            mean.backward()
            return mean

        optimiser.step(closure)
        parameter_std(model, loss)
        slopes = model.item_coef_dict["itemsession_x"].coef
        return torch.cat([slopes.ravel(), model.lambda_weight]).detach().numpy()

    return fit


serve(prepare)
