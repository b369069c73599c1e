"""The example models, on made-up histories."""

import argparse
import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import jagged
import movielens
import numpy as np
import pytest
import recommender
import torch
import torch.distributed as dist
from hstu import train
from hstu.batches import Users
from hstu.model import Config, Hstu, PaddedHstu

CPU = torch.device("cpu")
CONFIG = Config(num_films=40, longest=90, layers=1, dropout=0)


def make_histories():
    generator = np.random.default_rng(0)
    offsets = np.cumsum([0, 5, 90, 3, 17, 40, 8])
    seconds = generator.integers(1, 10**5, offsets[-1]).cumsum()
    return movielens.Histories(generator.integers(1, 40, offsets[-1]), seconds, offsets)


def make_model(kind=Hstu, **changes):
    torch.manual_seed(0)
    return kind(dataclasses.replace(CONFIG, **changes))


def test_recommender_matches_its_padded_version():
    ratings = recommender.Ratings(make_histories(), CPU)
    model = recommender.Recommender(40).eval()
    histories, _ = ratings.get_batch(ratings.held_out)
    ours = model(histories)
    padded = model.forward_padded(histories.to_padded(), histories.lengths())
    torch.testing.assert_close(ours, padded, rtol=1e-4, atol=1e-5)
    cotangent, parameters = torch.randn_like(ours), list(model.parameters())
    gradients = [torch.autograd.grad(y, parameters, cotangent) for y in (ours, padded)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_first_losses_of_hstu_match_its_padded_version():
    data = Users(make_histories(), CPU, hold_out=True)

    def get_losses(model):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for users in train.shuffle(data, 3, 0) * 2:
            yield train.compute_gradients(model, data, users)
            optimizer.step()

    ours, padded = (list(get_losses(make_model(kind))) for kind in (Hstu, PaddedHstu))
    torch.testing.assert_close(ours, padded, rtol=1e-4, atol=0)
    assert ours[2] < ours[0]


def test_resumed_training_equals_uninterrupted_training(tmp_path):
    def run(name, epochs):
        model = make_model(dropout=0.2)
        options = argparse.Namespace(checkpoint=tmp_path / name, epochs=epochs, batch_size=4)
        train.train(model, make_histories(), options)
        return model.state_dict()

    run("stopped.pt", 1)
    torch.testing.assert_close(run("stopped.pt", 2), run("whole.pt", 2))


def test_ranks_leave_out_the_films_that_a_user_has_rated():
    films = np.array([20, 19, 17, 20, 19, 2])
    histories = movielens.Histories(films, films, np.array([0, 3, 6]))
    batch = Users(histories, CPU, hold_out=False).get_batch([0, 1])
    # Film 17 comes second, after 18. Film 2 is not among the first ten.
    ranks = train.rank_last_films(torch.arange(21.0).expand(2, -1), batch)
    assert ranks == pytest.approx((1 / 2, 1 / 2 / np.log2(3)))


def test_shares_are_balanced_by_work():
    data = Users(make_histories(), CPU, hold_out=True)
    assert data.divide(range(6), 2) == [[1], [4, 3, 5, 0, 2]]


def check_distributed_gradients(rank, store):
    torch.set_num_threads(1)
    data, model = Users(make_histories(), CPU, hold_out=True), make_model()
    # With one user, the second process has an empty batch.
    batches, expected = ([4], [0, 1, 2, 3]), []
    for users in batches:
        train.compute_gradients(model, data, users)
        expected.append([parameter.grad.clone() for parameter in model.parameters()])
    dist.init_process_group("gloo", store.as_uri(), rank=rank, world_size=2)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for users, wanted in zip(batches, expected, strict=True):
        train.compute_gradients(parallel, data, users)
        gradients = [parameter.grad for parameter in model.parameters()]
        torch.testing.assert_close(gradients, wanted, rtol=1e-4, atol=1e-6)
    dist.destroy_process_group()


def test_two_processes_give_the_gradients_of_one(tmp_path, monkeypatch: pytest.MonkeyPatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(check_distributed_gradients, [tmp_path / "store"], nprocs=2)


@pytest.mark.release
def test_torchrun_trains_hstu_on_movielens(tmp_path):
    checkpoint = tmp_path / "hstu.pt"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--standalone", "--local-addr=127.0.0.1"]
    output = subprocess.check_output(
        [*torchrun, *loopback, "-m", "hstu.train", "--epochs=1", f"--checkpoint={checkpoint}"],
        cwd=Path(movielens.__file__).parent,
        env=os.environ
        | {
            "PYTHONPATH": str(Path(jagged.__file__).parents[1]),
            "CUDA_VISIBLE_DEVICES": "",
            "GLOO_SOCKET_IFNAME": "lo",
            "JAGGED_OPTIMIZE": "1",
        },
        text=True,
    )
    # Chance gives 0.006.
    assert float(output.split("HR@10 ")[1].split(",")[0]) > 0.03
    assert torch.load(checkpoint)["epochs"] == 1
