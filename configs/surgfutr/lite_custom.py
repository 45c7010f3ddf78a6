_base_ = "baseline_custom.py"

model = dict(
    type="SurgFUTRLite",
    pooling="max",
    predictor=dict(type="GRUFeaturePredictor", hidden_channels=256),
    loss_weights=dict(state_change=1.0, features=1.0),
)
