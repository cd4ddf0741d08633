"""`--set`: changing one thing in a recipe. The command line reads this module, and must start without torch."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..errors import InputError

Entries = dict[str, Any]  # of a recipe's config
AUGMENTATIONS = ('labelled_augmentation', 'student_augmentation')


class Values(NamedTuple):
    described: str
    allows: Callable[[Any], bool]


def _number(described: str, allows: Callable[[float], bool]) -> Values:
    return Values(described, lambda value: type(value) in (int, float) and allows(value))


POSITIVE = _number('a number above 0', lambda value: value > 0)
SHARE = _number('a share from 0 to 1', lambda value: 0 <= value <= 1)
SWITCH = Values('True or False', lambda value: value in (True, False))
FILE = Values('a file', lambda value: isinstance(value, str))


def _lists(value: Any) -> list[list]:
    """Every list in a config value."""
    if isinstance(value, dict):
        return [found for item in value.values() for found in _lists(item)]
    if isinstance(value, list):
        return [value, *(found for item in value for found in _lists(item))]
    return []


def parts_of(entries: Entries, *types: str) -> list[dict]:
    """The recipe's terms, labeller, refiners, transforms and hooks of these types."""
    parts = [entries['model'].get('labeller'), *(item for items in _lists(entries) for item in items)]
    return [part for part in parts if isinstance(part, dict) and part.get('type') in types]


def _update(entries: Entries, *types: str, **arguments: Any) -> None:
    if not (parts := parts_of(entries, *types)):
        raise InputError(f'this recipe has no {" or ".join(types)}')
    for part in parts:
        part.update(arguments)


def _remove(value: Any, kind: str) -> None:
    for items in _lists(value):
        items[:] = [item for item in items if not (isinstance(item, dict) and item.get('type') == kind)]


def _ensure(entries: Entries, lists: tuple[str, ...], kind: str, **arguments: Any) -> None:
    """Give each of these lists of augmentation a transform of this type, if it lacks one, and update it."""
    for steps in (entries[name] for name in lists if entries.get(name) is not None):
        if not any(step.get('type') == kind for step in steps):
            steps.append(dict(type=kind))
        for step in steps:
            if step.get('type') == kind:
                step.update(arguments)


def _masking(entries: Entries, ratio: float) -> None:
    if ratio:
        _ensure(entries, ('student_augmentation',), 'MaskBlocks', ratio=ratio)
    else:
        _remove(entries.get('student_augmentation'), 'MaskBlocks')


def _colour(entries: Entries, wanted: bool) -> None:
    if wanted:
        _ensure(entries, AUGMENTATIONS, 'StrongColour')
    else:
        _remove(entries, 'StrongColour')


def _negative(entries: Entries, is_negative: bool) -> None:
    entries['negative'] = bool(is_negative)
    if is_negative:  # the small steps of a run without labels are for a model that nearly reads the target already
        entries['rate'] = max(entries['rate'], 1.0)


def _zoom(entries: Entries, **arguments: Any) -> None:
    if entries['task'] != 'det':
        raise InputError("it is for detectors; a segmentor's own pipeline decides its geometry")
    _ensure(entries, AUGMENTATIONS, 'RandomZoom', **arguments)


def _foundation(entries: Entries, model: str | bool | None) -> None:
    if not model:
        _remove(entries, 'FoundationProbe')
        return
    if entries['task'] != 'seg':
        raise InputError('only segmentors have a second teacher')
    if not parts_of(entries, 'FoundationProbe'):
        entries['model'].setdefault('labeller', {}).setdefault('refiners', []).insert(0, dict(type='FoundationProbe'))
    if model is not True:
        _update(entries, 'FoundationProbe', name=model)


def _foundation_weights(entries: Entries, file: str) -> None:
    if parts_of(entries, 'FoundationProbe'):  # `foundation=None` or a short --time may have removed it
        _update(entries, 'FoundationProbe', weights=file)


def _cyclegan(entries: Entries, file: str) -> None:
    if not entries.get('translation'):
        raise InputError('this recipe translates no images; --method umt does')
    entries['translation'] = dict(method='cyclegan', checkpoint=file)


class Setting(NamedTuple):
    values: Values
    apply: Callable[[Entries, Any], None] | None = None  # None sets the recipe's entry of the same name


SETTINGS = dict(
    length=Setting(POSITIVE),
    burn_in=Setting(SHARE),
    rate=Setting(POSITIVE),
    averaging=Setting(POSITIVE),
    weight=Setting(
        _number('a number that is not negative', lambda value: value >= 0),
        lambda entries, x: _update(entries, 'SelfTraining', 'SoftDistillHead', 'CrossDomainDistillHead', loss_weight=x),
    ),
    threshold=Setting(
        _number('a score from 0 to under 1', lambda value: 0 <= value < 1),
        lambda entries, x: entries['model'].setdefault('labeller', {}).update(threshold=x),
    ),
    colour=Setting(SWITCH, _colour),
    masking=Setting(SHARE, _masking),
    restyle=Setting(SHARE),
    negative=Setting(SWITCH, _negative),
    zoom=Setting(
        _number('a factor from 1', lambda value: value >= 1),
        lambda entries, x: _zoom(entries, factors=(round(1 / x, 2), x)),
    ),
    turn=Setting(SWITCH, lambda entries, x: _zoom(entries, turn=bool(x))),
    foundation=Setting(
        Values("a timm model's name, True or None", lambda value: isinstance(value, str | bool | None)), _foundation
    ),
    foundation_weights=Setting(FILE, _foundation_weights),
    cyclegan=Setting(FILE, _cyclegan),
    guard=Setting(SWITCH, lambda entries, x: _update(entries, 'HealthGuard', act=bool(x))),
)


def _apply(entries: Entries, name: str, value: Any) -> None:
    kind, _, argument = name.partition('.')
    if setting := SETTINGS.get(name):
        if not setting.values.allows(value):
            raise InputError(f'it takes {setting.values.described}, not {value!r}')
        if setting.values is FILE:
            from ..data.paths import absolute  # here, since its package imports torch

            value = absolute(value)
        if setting.apply:
            setting.apply(entries, value)
        else:
            entries[name] = value
    elif kind == 'model' and argument:
        entries['model'][argument] = value
    elif parts_of(entries, kind) and argument:
        _update(entries, kind, **{argument: value})
    elif parts_of(entries, kind) and value is None and kind != entries['model'].get('labeller', {}).get('type'):
        _remove(entries, kind)
    else:
        raise InputError(
            f'it is not known. The settings are {", ".join(SETTINGS)}. Any other argument of a part in the recipe is '
            'set as Part.argument=VALUE or model.argument=VALUE, and Part=None takes the part out'
        )


def apply_settings(entries: Entries, settings: Mapping[str, Any]) -> None:
    """Change a recipe's entries in place."""
    for name in sorted(settings, key=lambda name: name not in ('foundation', 'negative')):  # others build on these
        try:
            _apply(entries, name, settings[name])
        except InputError as error:
            raise InputError(f'--set {name}: {error}.') from None
