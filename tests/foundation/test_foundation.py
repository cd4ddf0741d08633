import math
import weakref

import pytest
import timm
import torch
from safetensors.torch import save_file

from mmda_plugins.errors import InputError
from mmda_plugins.foundation import FrozenEncoder, PixelProbe, encoder
from mmda_plugins.foundation.probe import class_shares, cross_entropy_and_dice, snap_to_edges
from support.tiny import real_encoder_init

tensor = torch.tensor


def random_encoder(name='test_vit'):
    torch.manual_seed(0)
    save_file(timm.create_model(name).state_dict(), 'weights.safetensors')
    return FrozenEncoder(name, 'weights.safetensors')


def scene():
    """A red square on a dark ground: the image, its mask and its box."""
    x, y = torch.randint(4, 60, (2,)).tolist()
    image, mask = torch.rand(3, 96, 112) / 10, torch.zeros(96, 112, dtype=torch.long)
    image[0, y : y + 24, x : x + 24] = mask[y : y + 24, x : x + 24] = 1
    return image, mask, tensor([[x, y, x + 24.0, y + 24]])


def test_pixel_probe_learns_and_its_state_dict_restores_it():
    probe = PixelProbe(random_encoder(), 2)
    with torch.no_grad(), torch.autocast('cpu'):
        probe.fit((scene()[:2] for _ in range(8)), 8)
    assert not any(parameter.requires_grad for parameter in probe.parameters())
    image, mask, _ = scene()
    found = encoder.resize(probe(image), mask.shape).argmax(0)
    assert (found & mask).sum() / (found | mask).sum() > 0.8
    restored = PixelProbe(FrozenEncoder('test_vit', 'weights.safetensors'), 2)
    restored.load_state_dict(probe.state_dict())
    assert torch.equal(restored(image), probe(image))


def test_a_fit_holds_few_whole_examples_at_a_time():
    probe, alive, most = PixelProbe(random_encoder(), 2), weakref.WeakValueDictionary(), []

    def examples():
        for index in range(40):
            alive[index], mask, _ = example = scene()
            most.append(len(alive))
            yield example[:2]

    probe._train = lambda *args, **kwargs: None
    probe.fit(examples(), 40)
    assert len(most) == 40 and max(most) < 12


@pytest.mark.parametrize('name', ['test_vit', 'test_resnet'])
def test_tiles_are_put_back_in_place_and_loading_draws_nothing(name, monkeypatch):
    monkeypatch.setattr(encoder, 'TILE', 4)
    frozen = random_encoder(name)
    image, state = torch.rand(3, 7 * frozen._stride, 8 * frozen._stride), torch.get_rng_state()
    features = frozen([image], (7, 8))[0]
    assert torch.equal(state, torch.get_rng_state())
    assert features.shape == (7, 8, sum(frozen.channels))
    corner = image[:, 4 * frozen._stride :, 4 * frozen._stride :]
    assert torch.allclose(features[4:, 4:], frozen([corner], (3, 4))[0], atol=0.05)


def test_a_model_that_cannot_be_had_says_what_to_do(monkeypatch, here):
    def offline(*args):
        raise ConnectionError

    monkeypatch.setattr(encoder, 'try_to_load_from_cache', lambda *args: None)
    monkeypatch.setattr(encoder, 'hf_hub_download', offline)
    monkeypatch.setattr(FrozenEncoder, '__init__', real_encoder_init)
    default = FrozenEncoder()
    assert default.channels == [384] * 3
    with pytest.raises(InputError, match='could not be downloaded.*foundation_weights=FILE.*foundation=None'):
        default.fetch()
    with pytest.raises(InputError, match='no model of that name'):
        FrozenEncoder('dino')
    with pytest.raises(InputError, match='not a file'):
        FrozenEncoder('test_vit', 'missing.pth').fetch()
    save_file({'other': torch.zeros(1)}, 'other.safetensors')
    with pytest.raises(InputError, match='does not hold the weights of test_vit'):
        FrozenEncoder('test_vit', 'other.safetensors').fetch()


def test_token_grid_is_bounded():
    assert encoder.token_grid((100, 204), 10) == (10, 20)
    assert encoder.token_grid((1024, 2048), 8) == (64, 128)


def test_class_shares_leave_out_ignored_pixels():
    assert class_shares(tensor([[[0, 1], [1, 255]]]), 2, 2).flatten().tolist() == [0.25, 0.5]


def test_cross_entropy_and_dice():
    shares = tensor([[1.0, 0], [0, 0]]).view(1, 2, 1, 2)  # a pixel of class 0, and an ignored one
    expected = math.log(2) + 1 - (2 / 2.5 + 1 / 1.5) / 2
    assert cross_entropy_and_dice(torch.zeros(1, 2, 1, 2), shares).item() == pytest.approx(expected)


def test_snap_to_edges_weighs_neighbours_by_colour():
    snapped = snap_to_edges(tensor([[[0.0, 1, 4]]]), tensor([[[0.0, 0, 1]]]), radius=1, rounds=1, softness=1)
    assert snapped[0, 0, 1].item() == pytest.approx((1 + 4 * math.exp(-3)) / (2 + math.exp(-3)), abs=1e-4)
