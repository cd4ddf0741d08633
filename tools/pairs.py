"""The benchmark's pairs of domains."""

from dataclasses import dataclass

from mmda_plugins import config_root


@dataclass(frozen=True)
class Pair:
    toolbox: str
    data: str  # the folder in DATA that holds both domains
    source: str
    target: str
    title: str
    model: str = ''  # of a config other than the benchmark's own

    @property
    def name(self) -> str:
        return f'{self.source}2{self.target}{self.model}'

    @property
    def config(self) -> str:
        return str(config_root() / 'benchmark' / f'{self.name}.py')

    @property
    def target_root(self) -> str:
        return f'data/{self.data}/{self.target}' + '/train' * (self.toolbox == 'mmseg')

    def training_images(self, domain: str) -> str:
        return f'data/{self.data}/{domain}/train' + '/images' * (self.toolbox == 'mmseg')

    @property
    def images(self) -> str:
        return self.training_images(self.target)

    @property
    def source_test(self) -> list[str]:
        """As `--target-val` takes it."""
        root = f'data/{self.data}/{self.source}/test'
        return [root] if self.toolbox == 'mmseg' else [f'{root}.json', root]


TEN = [
    Pair('mmdet', 'cells', 'pbc', 'bccd', 'blood cells: pbc → bccd'),
    Pair('mmdet', 'cells', 'pbc', 'raabin', 'blood cells: pbc → raabin'),
    Pair('mmdet', 'street_cars', 'carla', 'real', 'cars: simulator → real'),
    Pair('mmdet', 'aerial_cars', 'visible', 'thermal', 'aerial cars: visible → thermal'),
    Pair('mmseg', 'camvid', 'day', 'dusk', 'streets: day → dusk'),
    Pair('mmseg', 'streets', 'idda', 'camvid', 'streets: simulator → real'),
    Pair('mmseg', 'wbc', 'jiangxi', 'cellavision', 'white cells: jiangxi → cellavision'),
    Pair('mmseg', 'cracks', 'crack500', 'masonry', 'cracks: pavement → masonry'),
    Pair('mmseg', 'polyps', 'kvasir', 'clinic', 'polyps: kvasir → clinic'),
    Pair('mmseg', 'nuclei', 'stained', 'fluorescent', 'nuclei: stained → fluorescent'),
]
TWELVE = [
    *TEN,
    Pair('mmseg', 'vessels', 'drive', 'chase', 'retinal vessels: drive → chase'),
    Pair('mmdet', 'fog_cars', 'clear', 'fog', 'cars: clear → fog'),
]
UNTUNED = [  # no choice of a recipe may rest on these
    Pair('mmdet', 'street_cars', 'real', 'carla', 'cars: real → simulator'),
    Pair('mmdet', 'aerial_cars', 'thermal', 'visible', 'aerial cars: thermal → visible'),
    Pair('mmdet', 'cells', 'bccd', 'raabin', 'blood cells: bccd → raabin'),
    Pair('mmseg', 'cracks', 'masonry', 'crack500', 'cracks: masonry → pavement'),
    Pair('mmseg', 'polyps', 'clinic', 'kvasir', 'polyps: clinic → kvasir'),
    Pair('mmseg', 'nuclei', 'fluorescent', 'stained', 'nuclei: fluorescent → stained'),
]
OTHER_MODELS = [
    Pair('mmdet', 'cells', 'pbc', 'bccd', 'blood cells: pbc → bccd, RTMDet', '_rtmdet'),
    Pair('mmseg', 'wbc', 'jiangxi', 'cellavision', 'white cells: jiangxi → cellavision, DeepLabV3+', '_deeplabv3plus'),
]
PAIRS = {pair.name: pair for pair in TWELVE + UNTUNED + OTHER_MODELS}
