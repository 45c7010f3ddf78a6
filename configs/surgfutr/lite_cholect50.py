_base_ = "baseline_cholect50.py"

model = dict(
    type="SurgFUTRLite",
    predictor=dict(type="GRUFeaturePredictor", hidden_channels=1024),
    ema_momentum=0.004,
    loss_weights=dict(state_change=1.0, features=1.0),
)
