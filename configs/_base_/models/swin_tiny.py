model = dict(
    type="PhaseRecognizer",
    backbone=dict(
        type="TimmImageEncoder", model_name="swin_tiny_patch4_window7_224.ms_in1k", pretrained=True
    ),
    # The dataset gives the number of classes, and the encoder the mean and std.
    cls_head=dict(type="HIDSSMHead", width=768, state_size=64),
    data_preprocessor=dict(type="SequencePreprocessor"),
)
