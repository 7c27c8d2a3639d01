"""The simulated tools against statics worked by hand."""

import numpy as np
import pytest

from pickorder.errors import InputError
from pickorder.gripper import PLAIN_CUP, ROBOTIQ_2F85
from pickorder_lab.cell import piles
from pickorder_lab.cell.lift import Hoist
from pickorder_lab.cell.seal import sealed_object
from pickorder_lab.cell.world import PhysicsWorld, Setup
from pickorder_lab.sim import containers, textures
from pickorder_lab.sim.meshes import box, loft, pose, solid

PAINT = textures.plain(np.random.default_rng(0))
CHUTE_M = np.array([0.0, -0.4])


def blocks(*sizes_and_centres_m):
    size_m = np.array(piles.TOTE_M)
    tote = containers.tote(np.random.default_rng(0), size_m, 0)
    objects = [solid("block", box(size, PAINT)) for size, _ in sizes_and_centres_m]
    return piles.Pile(size_m, [tote], objects, np.array([pose(centre) for _, centre in sizes_and_centres_m]))


class Tool:
    """Points down, and moves at 0.1 m/s."""

    def __init__(self, pile, gripper, at_m, force_n=60.0):
        self.T, self.width_m, self.vacuum = pose(at_m, (np.pi, 0, 0)), 0.085, False
        self.world = PhysicsWorld(Setup(pile, gripper, np.eye(4), CHUTE_M, force_n), self.T)

    def go(self, to_m=None, width_m=None, vacuum=None):
        start = np.append(self.T[:3, 3], self.width_m)
        end = np.append(start[:3] if to_m is None else to_m, start[3] if width_m is None else width_m)
        self.vacuum = self.vacuum if vacuum is None else vacuum
        for *self.T[:3, 3], self.width_m in [*np.linspace(start, end, int(abs(end - start).max() / 8e-4)), *[end] * 80]:
            self.force_n, self.gap_m, self.sealed = self.world.step(0.008, self.T, self.width_m, self.vacuum)
        return self

    @property
    def height_m(self):
        return self.world.snapshot().T_world_objects[0, 2, 3]


def test_fingers_stop_on_an_object_and_carry_it_to_the_chute():
    tool = Tool(blocks(((0.04, 0.06, 0.04), (0.005, 0, 0.02))), ROBOTIQ_2F85, (0, 0, 0.01)).go(width_m=0)
    assert tool.gap_m == pytest.approx(0.04, abs=0.002)
    tool.go((0, 0, 0.2)).go((*CHUTE_M, 0.2))
    assert tool.height_m == pytest.approx(0.21, abs=0.003) and tool.force_n < 1
    assert not tool.world.snapshot().delivered.any()
    assert tool.go(width_m=0.085).world.snapshot().delivered.all() and tool.height_m < 0


@pytest.mark.parametrize(("share", "holds"), [(0.7, False), (1.5, True)])
def test_fingers_hold_only_what_friction_can(share, holds):
    weight_n = 9.81 * 400 * 0.06 * 0.2 * 0.06
    force_n = share * weight_n / (2 * ROBOTIQ_2F85.friction)
    tool = Tool(blocks(((0.06, 0.2, 0.06), (0, 0, 0.03))), ROBOTIQ_2F85, (0, 0, 0.03), force_n)
    tool.go(width_m=0).go().go().go((0, 0, 0.13))
    assert (tool.height_m > 0.1) == holds


@pytest.mark.parametrize("gripper", [PLAIN_CUP, ROBOTIQ_2F85])
def test_the_tool_is_stopped_by_the_tote_and_feels_it(gripper):
    tool = Tool(blocks(((0.02,) * 3, (0, 0, 0.01))), gripper, (0, 0.21, 0.13))
    assert tool.go((0, 0.21, 0.105)).force_n < 1
    assert tool.go((0, 0.21, 0.08)).force_n > 50
    assert tool.world.snapshot().T_world_tool[2, 3] > 0.085


def test_a_cup_does_not_reach_across_a_gap():
    tool = Tool(blocks(((0.08, 0.08, 0.04), (0, 0, 0.02))), PLAIN_CUP, (0, 0, 0.045))
    assert not tool.go(vacuum=True).sealed
    assert tool.go((0, 0, 0.037)).sealed
    assert tool.go((0, 0, 0.137)).height_m == pytest.approx(0.118, abs=0.003)
    assert tool.go(vacuum=False).height_m == pytest.approx(0.02, abs=0.002)


@pytest.mark.parametrize(
    ("size_m", "off_centre_m", "holds"),
    [
        ((0.1, 0.3, 0.03), 0.0, True),  # 3.5 N of the cup's 18.8
        ((0.1, 0.3, 0.03), 0.01, True),  # 0.035 N m of the 0.077 that then peels it
        ((0.1, 0.3, 0.03), 0.05, False),
        ((0.2, 0.2, 0.14), 0.0, False),  # 22 N
    ],
)
def test_a_cup_bears_limited_force_and_torque(size_m, off_centre_m, holds):
    tool = Tool(blocks((size_m, (0, 0, size_m[2] / 2))), PLAIN_CUP, (0, off_centre_m, size_m[2] + 0.002))
    assert tool.go((0, off_centre_m, size_m[2] - 0.003)).go(vacuum=True).sealed
    assert tool.go((0, off_centre_m, size_m[2] + 0.12)).sealed == holds
    assert (tool.height_m > size_m[2] / 2 + 0.05) == holds


def slab(x_m=0.0, z_m=0.0, tilt_deg=0.0):
    return box((0.1, 0.1, 0.01), PAINT, (x_m, 0, z_m + 0.005)).moved(pose(rotvec_rad=(np.radians(tilt_deg), 0, 0)))


def tube(radius_m):
    mesh = loft([(radius_m, radius_m, z_m) for z_m in (-0.05, 0.05)], PAINT, arc=12)
    return mesh.moved(pose((0, 0, radius_m - 0.003), (0, np.pi / 2, 0)))


@pytest.mark.parametrize(
    ("objects", "sealed"),
    [
        ([[slab()]], 0),
        ([[slab(z_m=0.02)], [slab()]], 1),
        ([[slab(tilt_deg=15)]], 0),
        ([[slab(tilt_deg=25)]], None),
        ([[slab(x_m=0.045)]], None),  # over an edge
        ([[slab(x_m=0.05)], [slab(x_m=-0.05)]], None),  # on two flush objects
        ([[slab(x_m=0.05), slab(x_m=-0.05, z_m=0.0015)]], None),  # over a step
        ([[tube(0.02)]], 0),  # the lip departs 1.3 mm from a plane
        ([[tube(0.012)]], None),  # 2.7 mm
        ([], None),
    ],
)
def test_where_a_cup_seals(objects, sealed):
    triangles_m = [np.concatenate([mesh.vertices_m[mesh.faces] for mesh in meshes]) for meshes in objects]
    assert sealed_object(PLAIN_CUP, dict(enumerate(triangles_m))) == sealed


def test_only_an_object_that_bears_nothing_lifts_cleanly():
    cube_m = 0.05, 0.05, 0.05
    hoist = Hoist(blocks((cube_m, (0, 0, 0.025)), (cube_m, (0.01, 0, 0.075)), (cube_m, (0, 0.1, 0.025))))
    assert [hoist.lifts_cleanly(k) for k in (0, 1, 2, 0, 1)] == [False, True, True, False, True]


def test_an_object_too_heavy_for_the_hoist_does_not_come_out():
    assert not Hoist(blocks(((0.25, 0.3, 0.2), (0, 0, 0.1)))).lifts_cleanly(0)  # 59 N


@pytest.mark.parametrize("sizes", [piles.ANY_SHAPE, piles.FOR_CUP, piles.FOR_JAWS])
def test_piles_are_seeded_in_range_and_at_rest(sizes):
    pile, again = (piles.random_pile(np.random.default_rng(3), sizes) for _ in "ab")
    assert np.array_equal(pile.T_world_objects, again.T_world_objects)
    sides_m = np.array([sorted(body.size_m, reverse=True) for body in pile.objects])
    assert len(sides_m) >= 10 and (sides_m >= sizes.least_m).all() and (sides_m <= sizes.most_m).all()
    later = Tool(pile, PLAIN_CUP, (0, -0.4, 0.3)).go().world.snapshot()
    assert np.abs(later.T_world_objects - pile.T_world_objects)[:, :3, 3].max() < 0.003


def test_objects_that_cannot_fit_the_range_are_refused():
    with pytest.raises(InputError, match="proportions"):
        piles.sized_object(np.random.default_rng(0), piles.FOR_JAWS, [solid("sheet", box((0.1, 0.1, 0.001), PAINT))])
