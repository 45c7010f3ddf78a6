"""The HMM decoder, its tuning, and the heads that `fit` puts it on."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from mmsurg import UserError
from mmsurg.models import (
    EnsembleHead,
    HIDSSMHead,
    HMMDecoder,
    LinearProbeHead,
    PhaseRecognizer,
    StridedHead,
    TimmImageEncoder,
)
from mmsurg.models.decoding.decoder import Decoding
from mmsurg.models.decoding.phase_hmm import PhaseHMM
from mmsurg.models.decoding.tuning import EDIT_WEIGHT, GRID, HeldOut, score_grid, tune
from mmsurg.scores.calibration import calibration_error
from mmsurg.scores.segments import segment_scores
from tests.helpers import TINY_HEAD, TINY_SWIN

ORDER = np.arange(4)


def operation(random, order=ORDER):
    return np.repeat(order, random.integers(30, 90, len(order)))


def noisy(labels, random, strength=1.0):
    logits = strength * np.eye(4)[labels] + random.normal(size=(len(labels), 4))
    return torch.from_numpy(logits).float().softmax(-1)


def learned(causal, **settings):
    decoder, random = HMMDecoder(num_classes=4, causal=causal, **settings), np.random.default_rng(0)
    decoder.learn([operation(random) for _ in range(6)])
    return decoder


@given(st.integers(0, 999), st.integers(1, 5))
def test_the_posteriors_are_sums_over_all_paths(seed, steps):
    random, hmm = np.random.default_rng(seed), PhaseHMM(2, 2)
    hmm.learn([random.integers(-1, 2, 5).repeat(4), np.repeat([0, 1], 9)])
    likelihoods = random.random((steps, 2)).astype(np.float32)

    def brute_force(length, end):
        total = np.zeros((length, 2))
        for path in map(np.array, product(range(4), repeat=length)):
            chance = (
                hmm.start[path[0]] * hmm.transitions[path[:-1], path[1:]].prod() * end[path[-1]]
            )
            shown = (np.arange(length), path // 2)
            total[shown] += float(chance) * likelihoods[shown].prod()
        return total / total.sum(1, keepdims=True)

    filtered = [brute_force(t + 1, np.ones(4))[-1] for t in range(steps)]
    for causal, expected in ((True, filtered), (False, brute_force(steps, hmm.end))):
        found = hmm.posterior(torch.from_numpy(likelihoods), torch.tensor([steps]), causal=causal)
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_it_learns_the_order_and_the_mean_lengths():
    hmm, gap = PhaseHMM(3, 3), np.full(7, -1)
    hmm.learn(
        [np.repeat([2, 0, 1], [10, 30, 60]), np.r_[[2] * 8, gap, [2] * 12, [0] * 50, [1] * 9]]
    )
    stay = hmm.transitions.diagonal().view(3, 3)
    np.testing.assert_allclose((1 / (1 - stay)).sum(1), [40, 34.5, 18.5], rtol=1e-3)
    assert hmm.start.argmax() // 3 == 2 and hmm.end.argmax() // 3 == 1
    leaving = hmm.transitions.view(3, 3, 3, 3)[:, -1, :, 0]
    assert leaving[2, 0] > 100 * leaving[2, 1] > 0


@given(st.integers(0, 999), st.tuples(*map(st.sampled_from, GRID)))
def test_steps_equal_the_whole_video(seed, settings):
    decoder = learned(True, **Decoding(*settings, 1.7, 0.05)._asdict())
    random, state, answers = np.random.default_rng(seed), decoder.initial_state(), []
    probabilities = noisy(random.integers(0, 4, 4).repeat(8), random)
    assert not any(tensor.any() for tensor in state)
    for row in probabilities:
        answer, state = decoder.step(row[None], state)
        answers.append(answer)
    torch.testing.assert_close(torch.cat(answers), decoder(probabilities))


@pytest.mark.parametrize("causal", [True, False])
def test_tuning_beats_the_head_and_calibrates_and_another_order_stays_possible(causal):
    decoder, random = learned(causal), np.random.default_rng(1)
    truths = [operation(random) for _ in range(8)]
    assert decoder.notes()
    decoder.use(tune([HeldOut(decoder, noisy(truth, random), truth) for truth in truths]))
    assert not decoder.notes()

    def scores(orders):
        truths = [operation(random, order) for order in orders]
        heads = [noisy(truth, random) for truth in truths]
        truth, decoded = np.concatenate(truths), torch.cat([*map(decoder, heads)]).numpy()
        accuracies = ((p.argmax(1) == truth).mean() for p in (torch.cat(heads).numpy(), decoded))
        return *accuracies, calibration_error(decoded, truth)

    before, after, error = scores([ORDER] * 8)
    assert before < 0.6 and after > 0.9 and error < 0.05
    before, after, _ = scores([ORDER[::-1], [2, 0, 3, 1]] * 3)
    assert after > before + 0.1


@pytest.mark.parametrize("causal", [True, False])
def test_the_grid_scores_videos_of_any_lengths_as_the_decoder_alone_would(causal):
    decoder, random = learned(causal), np.random.default_rng(2)
    truths = [operation(random, order) for order in (ORDER, ORDER[:2], ORDER[1:])]
    videos = [HeldOut(decoder, noisy(t, random), np.r_[t[:20], -1, t[21:]]) for t in truths]
    grid = score_grid(videos)
    for cell in list(np.ndindex(grid.shape))[::17]:
        video = videos[cell[0]]
        decoder.use(Decoding(*(axis[i] for axis, i in zip(GRID, cell[1:], strict=True))))
        decoded = decoder(video.probabilities).argmax(1).numpy()[video.labels >= 0]
        truth = video.labels[video.labels >= 0]
        edit = segment_scores(truth, decoded)["edit"]
        assert grid[cell] == pytest.approx(100 * (decoded == truth).mean() + EDIT_WEIGHT * edit)


def test_a_class_without_examples_is_not_promoted():
    decoder = HMMDecoder(num_classes=3, causal=False)
    decoder.learn([np.repeat([0, 1], 50)])
    assert 2 not in decoder(torch.tensor([[0.5, 0.4, 0.1]] * 500)).argmax(1)


def test_calibration_error_of_a_known_case():
    probabilities = np.array([[0.9, 0.1]] * 4 + [[0.45, 0.55]] * 2 + [[1.0, 0.0]])
    truth = np.array([0, 0, 0, 1, 1, 1, -1])
    assert calibration_error(probabilities, truth) == pytest.approx((4 * 0.15 + 2 * 0.45) / 6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"decoder": {"type": "HMMDecoder", "wieght": 1}}, "has no wieght"),
        ({"decoder": {"type": "HMMDecoder", "temperature": 0}}, "above 0"),
        ({"decoder": {"type": "HMMDecoder", "causal": False}}, "follows from the head"),
        ({"decoder": {"type": "HMMDecoder"}, "task": "tool_presence"}, "is for phases"),
    ],
)
def test_a_decoder_that_does_not_fit_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        head = {"type": "LinearProbeHead", "in_channels": 2, "num_classes": 2}
        PhaseRecognizer(cls_head=head, **settings)


def test_the_probe_is_scikit_learns_with_the_classes_shares_restored():
    random = np.random.default_rng(0)
    labels = random.choice(3, 300, p=[0.7, 0.2, 0.1])
    features = (5 + np.eye(3, 6)[labels] * 3 + 2 * random.normal(size=(300, 6))).astype(np.float32)
    features[:, -1] = 7
    probe = LinearProbeHead(in_channels=6, num_classes=3)
    probe.before_training(SimpleNamespace(labelled_features=lambda _: (features.copy(), labels)))
    scaled = StandardScaler().fit_transform(features)
    model = LogisticRegression(C=1 / (0.1 * 300), class_weight="balanced", tol=1e-8)
    expected = model.fit(scaled, labels).predict_proba(scaled) * np.bincount(labels)
    logits = probe(torch.from_numpy(features)[None])
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(logits[0].softmax(-1).detach(), expected, atol=1e-3)
    probe.loss({"logits": logits}, {"label": torch.from_numpy(labels)[None]})["loss_cls"].backward()
    assert not probe.linear.weight.grad.any()


@given(st.integers(1, 5), st.integers(1, 12), st.booleans())
def test_a_strided_head_sees_moving_means_and_learns_from_one_offset(stride, length, causal):
    inner = {"type": "LinearProbeHead"}
    head = StridedHead(in_channels=2, num_classes=3, head=inner, stride=stride, causal=causal)
    features, seconds = torch.randn(1, length, 2), torch.arange(length)[None]
    ends = [t + 1 + (0 if causal else stride // 2) for t in range(length)]
    means = torch.stack(
        [features[:, max(end - stride, 0) : end].sum(1) / stride for end in ends], 1
    )
    torch.testing.assert_close(
        head.eval()(features, seconds)["logits"], expected := head.head(means)
    )
    outputs, labels = head.train()(features, seconds), torch.randint(3, (1, length))
    steps = slice(int(outputs["is_answered"].argmax()), None, stride)
    loss = torch.nn.functional.cross_entropy(expected[0, steps], labels[0, steps])
    torch.testing.assert_close(head.loss(outputs, {"label": labels})["loss_cls"], loss)


def test_an_ensemble_averages_logits_and_keeps_each_heads_own_loss():
    heads = {"a": {"type": "LinearProbeHead"}, "b": {"type": HIDSSMHead, **TINY_HEAD}, "c": None}
    ensemble = EnsembleHead(in_channels=2, num_classes=3, heads=heads)
    inputs = torch.randn(1, 9, 2), torch.arange(9)[None]
    outputs, first, second = ensemble(*inputs), *(h(*inputs) for h in ensemble.heads.values())
    torch.testing.assert_close(outputs["logits"], (first + second["logits"]) / 2)
    targets = {"label": torch.randint(3, (1, 9)), "progress": torch.rand(1, 9)}
    own = {f"b.{k}": v for k, v in ensemble.heads["b"].loss(second, targets).items()}
    assert own.items() < ensemble.loss(outputs, targets).items()


@pytest.mark.parametrize(
    ("name", "options", "patches"),
    [
        ("test_vit", {}, lambda maps: maps[:, 1:]),
        ("test_resnet", {}, lambda maps: maps.flatten(2).mT),
        ("swin_tiny_patch4_window7_224", TINY_SWIN, lambda maps: maps.flatten(1, 2)),
    ],
)
def test_max_min_pool_adds_each_channels_extremes_in_any_layout(name, options, patches):
    encoder = TimmImageEncoder(model_name=name, size=64, max_min_pool=True, **options).eval()
    frames = torch.randn(2, 3, 64, 64)
    tokens = patches(encoder.model.forward_features(frames))
    expected = torch.cat([encoder.model(frames), tokens.amax(1), tokens.amin(1)], 1)
    torch.testing.assert_close(encoder(frames), expected)
