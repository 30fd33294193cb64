"""What a reviewer's search finds first."""

import pytest

from service.files.taxonomy.loading import load_taxonomy
from service.review.label_search import LabelIndex
from tests.rig.files import shared, write_json


def index_of(path):
    return LabelIndex({leaf: leaf.description or "" for leaf in load_taxonomy(path).leaves})


@pytest.fixture(scope="module")
def google():
    return index_of(shared("data/google-products.txt"))


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("tea", "Tea & Infusions"),
        ("car", "Cars, Trucks & Vans"),
        ("laptop battery", "Laptop Batteries"),
        ("t-shirt", "Shirts & Tops"),
        ("kitchen knife", "Kitchen Knives"),
        ("scarf", "Scarves"),
        ("shrit", "Shirts & Tops"),
        ("coffe grinder", "Coffee Grinders"),
    ],
)
def test_whole_words_come_first_on_googles_taxonomy(google, typed, first):
    assert google.search(typed)[0].name == first


def test_accents_styles_descriptions_paths_and_other_scripts(tmp_path):
    tree = {"Places": {"Cafés": None, "CardNotDelivered": "Lost in the post"}, "退款申请": None}
    index = index_of(write_json(tmp_path / "tree.json", tree))
    typed = ["cafe", "card deliver", "post", "places caf", "退款", "zebra", " "]
    found = [[leaf.name for leaf in index.search(words)] for words in typed]
    assert found == [["Cafés"], *[["CardNotDelivered"]] * 2, ["Cafés"], ["退款申请"], [], []]
