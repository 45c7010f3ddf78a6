model = dict(
    type="PhaseRecognizer",
    backbone=dict(
        type="TimmImageEncoder", model_name="swin_tiny_patch4_window7_224.ms_in1k", pretrained=True
    ),
    # With None, the number of classes is the dataset's.
    cls_head=dict(type="HIDSSMHead", num_classes=None, width=768, state_size=64),
    data_preprocessor=dict(
        type="SequencePreprocessor", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    ),
)
