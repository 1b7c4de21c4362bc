"""vision.cc in JAX. That file describes the workloads."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, grad, jacfwd, vmap
from jax_calls import iota, jitted, normal, uniform
from measure import Call, main

jax.config.update("jax_enable_x64", True)

Arrays = tuple[Array, ...]


def labels(seed: int, shape: tuple[int, ...], count: int) -> Array:
    return jax.random.randint(jax.random.key(seed), shape, 0, count, jnp.int32)


def turned(axis: Array, v: Array) -> Array:
    squared = jnp.sum(axis * axis)
    angle = jnp.sqrt(jnp.where(squared == 0, 1, squared))
    u, cos = axis / angle, jnp.cos(angle)
    along = jnp.sum(u * v, -1, keepdims=True)
    exact = v * cos + jnp.cross(u, v) * jnp.sin(angle) + u * along * (1 - cos)
    return jnp.where(squared == 0, v + jnp.cross(axis, v), exact)


def reprojection(camera: Array, point: Array, weight: Array, feature: Array) -> Array:
    seen = turned(camera[:3], point - camera[3:6])
    flat = seen[:2] / seen[2]
    r2 = jnp.sum(flat * flat)
    distorted = flat * (1 + camera[9] * r2 + camera[10] * r2 * r2)
    return weight * (distorted * camera[6] + camera[7:9] - feature)


def ba_rows(scene: Arrays) -> Arrays:
    cameras, points, weights, features, camera_of, point_of = scene
    n, m, p = len(cameras), len(points), len(weights)
    slopes = vmap(jax.jacrev(reprojection, (0, 1, 2)))
    by_camera, by_point, by_weight = slopes(cameras[camera_of], points[point_of], weights, features)
    blocks = jnp.concatenate([by_camera, by_point, by_weight[..., None]], 2)
    own = 11 * n + 3 * m + iota(p)
    shared = 11 * camera_of[:, None] + iota(11), 11 * n + 3 * point_of[:, None] + iota(3)
    columns = jnp.concatenate([*shared, own[:, None]], 1)
    return (
        jnp.concatenate([blocks.ravel(), vmap(grad(lambda w: 1 - w * w))(weights)]),
        jnp.concatenate([jnp.broadcast_to(columns[:, None], (p, 2, 15)).ravel(), own]),
        jnp.concatenate([15 * iota(2 * p), 30 * p + iota(p + 1)]),
    )


def ba_jacobian() -> Call:
    cameras = 0.1 * normal(0, 49, 11) + jnp.array([0.0, 0, 0, 0, 0, -10, 400, 0, 0, 0, 0])
    seen = uniform(2, 31843), 100 * normal(3, 31843, 2), iota(31843) % 49, iota(31843) % 7776
    return jitted(ba_rows, (cameras, normal(1, 7776, 3), *seen))


def ht(theta: Array, us: Array, hand: Arrays) -> Array:
    relatives, inverse_absolutes, vertices, weights, triangles, triangle_of, points = hand
    fingers, nil, one = theta[6:].reshape(5, 4), jnp.zeros(22), jnp.ones(22)
    bend = jnp.pad(jnp.pad(fingers[:, np.array([0, 2, 3])], ((0, 0), (1, 0))).ravel(), 1)
    spread = jnp.pad(jnp.pad(fingers[:, 1:2], ((0, 0), (1, 2))).ravel(), 1)
    cx, sx, cz, sz = jnp.cos(bend), jnp.sin(bend), jnp.cos(spread), jnp.sin(spread)
    top = [cz, -sz * cx, sz * sx, nil, sz, cz * cx, -cz * sx, nil]
    joints = jnp.stack([*top, nil, sx, cx, nil, nil, nil, nil, one], 1)
    bones = list(relatives @ joints.reshape(22, 4, 4))
    for b in range(1, 22):
        bones[b] = bones[0 if b % 4 == 1 else b - 1] @ bones[b]
    moves = (jnp.stack(bones) @ inverse_absolutes)[:, :3]
    posed = jnp.einsum("vij,vj->vi", jnp.einsum("vb,bij->vij", weights, moves), vertices)
    skin = turned(theta[:3], posed) + theta[3:6]
    shares = jnp.concatenate([us, 1 - us.sum(1, keepdims=True)], 1)
    return (points - jnp.einsum("nc,nci->ni", shares, skin[triangles[triangle_of]])).ravel()


def ht_columns(theta: Array, us: Array, hand: Arrays) -> Array:
    by_shift = jacfwd(lambda shift: ht(theta, us + shift, hand))(jnp.zeros(2))
    return jnp.concatenate([by_shift, jacfwd(ht)(theta, us, hand)], 1)


def ht_jacobian() -> Call:
    bones = jnp.eye(4) + 0.1 * normal(2, 22, 4, 4), jnp.eye(4) + 0.1 * normal(3, 22, 4, 4)
    mesh = normal(4, 10_000, 4), uniform(5, 10_000, 22) / 11, labels(6, (1084, 3), 10_000)
    hand = *bones, *mesh, labels(7, (6400,), 1084), normal(8, 6400, 3)
    return jitted(ht_columns, 0.3 * normal(0, 26), uniform(1, 6400, 2) / 2, hand)


WORKLOADS = {
    "ba_jacobian": ba_jacobian,
    "ht_jacobian": ht_jacobian,
}

if __name__ == "__main__":
    main(WORKLOADS)
