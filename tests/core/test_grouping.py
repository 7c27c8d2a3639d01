import numpy as np

from pickorder.grouping import fragments, join, scraps


def both_ways(pairs):
    ends = np.array([(a, b) for a, b, _ in pairs] + [(b, a) for a, b, _ in pairs]).T
    return ends, np.array([p for *_, p in pairs] * 2)


def test_pieces_meet_on_the_ridge_and_fill_the_foreground():
    on_object, edge = np.zeros((2, 20, 40))
    on_object[5:15, 5:35] = 1
    edge[:, 17:23] = 0.3, 0.5, 0.9, 0.9, 0.5, 0.3
    on_object[18, 2:30] = edge[18] = 1  # a wire, all edge
    labels = fragments(on_object, edge)
    assert ((labels > 0) == on_object).all()
    parts = labels[5:15, 5:20], labels[5:15, 20:35], labels[18, 2:30]
    assert sorted(np.unique(part).item() for part in parts) == [1, 2, 3]


def test_a_sliver_does_not_bridge_two_objects():
    ends, p_same = both_ways([(1, 3, 0.95), (2, 3, 0.9), (1, 2, 0.1)])
    assert join(np.array([0, 900, 900, 9]), ends, p_same, np.ones(4), []).tolist() == [0, 1, 2, 1]


def test_parts_join_while_specks_and_walls_are_dropped():
    ends, p_same = both_ways([(1, 2, 0.9), (2, 3, 0.8), (0, 1, 0.99)])
    numbers = join(np.array([0, 50, 8, 50, 8, 900]), ends, p_same, np.array([1, 1, 1, 1, 1, 0.2]), [5])
    assert numbers.tolist() == [0, 1, 1, 1, 0, 0]


def test_a_doubtful_piece_is_kept_only_if_it_lies_apart_in_a_scene_with_objects():
    ends, p_same = both_ways([(1, 2, 0.1), (0, 3, 0.1)])
    area_px = np.array([0, 500, 500, 500, 500])  # an object, a rim beside it, one apart, and one at the border
    assert join(area_px, ends, p_same, np.array([1, 0.9, 0.3, 0.3, 0.3]), [0, 4]).tolist() == [0, 1, 0, 2, 0]
    assert not join(area_px, ends, p_same, np.array([1, 0.4, 0.3, 0.3, 0.3]), [0, 4]).any()


def test_crumbs_and_doubtful_slivers_are_scrap_unless_they_belong_to_a_pile():
    regions = {  # area, p_whole, p_object
        "background": (0, 0, 0),
        "small and whole": (30, 0.9, 1),
        "large part": (900, 0.01, 1),
        "crumb": (30, 0.01, 1),
        "rim": (900, 0.01, 0.6),
        "crumb on the large part": (30, 0.01, 1),
        "crumb on that one": (30, 0.01, 1),
        "buried": (30, 0.01, 1),
    }
    area_px, p_whole, p_object = np.transpose(list(regions.values()))
    scrap = scraps(area_px, np.array([(2, 5), (5, 6), (7, 1), (3, 4), (4, 1), (1, 0)]).T, p_whole, p_object)
    assert [name for name, dropped in zip(regions, scrap, strict=True) if dropped] == ["background", "crumb", "rim"]
