"""Trains HSTU on MovieLens 100K, with each user's last film held out.

From the folder examples/:

    python -m hstu.train
    torchrun --standalone --nproc-per-node=2 -m hstu.train
    python -m hstu.train --compare
"""

import argparse
import functools
import os
from collections.abc import Sequence
from pathlib import Path

import movielens
import step_cost
import torch
import torch.distributed as dist
from torch import Tensor, nn
from tqdm import tqdm

from hstu.batches import Batch, Users
from hstu.model import Config, Hstu, PaddedHstu


def get_rank_and_size() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def compute_gradients(model: nn.Module, data: Users, users: Sequence[int]) -> Tensor:
    """Those of the mean loss over all `users`. Returns this process's estimate of that loss."""
    rank, size = get_rank_and_size()
    batch = data.get_batch(data.divide(users, size)[rank])
    # DistributedDataParallel averages over processes, whose shares differ in size.
    loss: Tensor = model(*batch) * size / int(data.lengths[list(users)].sum())
    model.zero_grad()
    torch.autograd.backward(loss)
    return loss.detach()


def shuffle(data: Users, batch_size: int, epoch: int) -> list[list[int]]:
    order = torch.randperm(len(data), generator=torch.Generator().manual_seed(epoch))
    return [users.tolist() for users in torch.split(order, batch_size)]


def rank_last_films(scores: Tensor, batch: Batch) -> tuple[float, float]:
    """HR@10 and NDCG@10 of each user's last film, among all that the user has not rated."""
    best = scores.scatter(1, batch.films.to_padded(), -torch.inf).topk(10).indices
    hits = (best == batch.targets[batch.films.offsets()[1:] - 1, None]).float().cpu()
    return hits.sum(1).mean().item(), (hits / torch.arange(2, 12).log2()).sum(1).mean().item()


@torch.no_grad()
def evaluate(model: Hstu, data: Users) -> None:
    batch = data.get_batch(range(len(data)))
    states = model.eval().get_states(batch.films, batch.seconds)
    ours = model.score(states[batch.films.offsets()[1:] - 1])
    popularity = batch.films.values().bincount(minlength=model.config.num_films).float()
    for name, scores in (("HSTU", ours), ("The most popular films", popularity.expand_as(ours))):
        hit_rate, gain = rank_last_films(scores, batch)
        print(f"{name}: held-out HR@10 {hit_rate:.3f}, NDCG@10 {gain:.3f}")


def save(path: Path, state: dict[str, object]) -> None:
    """An interrupted write leaves the earlier checkpoint whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    torch.save(state, partial)
    partial.replace(path)


def train(model: Hstu, histories: movielens.Histories, options: argparse.Namespace) -> None:
    rank, size = get_rank_and_size()
    device = model.films.weight.device
    data, test_data = (Users(histories, device, hold_out=hold_out) for hold_out in (True, False))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, betas=(0.9, 0.98))
    first_epoch = 0
    if options.checkpoint.exists():
        state = torch.load(options.checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first_epoch = state["epochs"]
        if rank == 0:
            print(f"Resuming from {options.checkpoint} after {first_epoch} epochs")

    parallel = nn.parallel.DistributedDataParallel(model) if size > 1 else model
    epochs = range(first_epoch, options.epochs)
    progress = tqdm(epochs, "training", options.epochs, initial=first_epoch, disable=rank > 0)
    for epoch in progress:
        # Seeding each epoch makes a resumed run equal to one that never stopped.
        torch.manual_seed(epoch * size + rank)
        for users in shuffle(data, options.batch_size, epoch):
            loss = compute_gradients(parallel, data, users)
            optimizer.step()
            progress.set_postfix(loss=f"{loss.item():.2f}")
        if rank == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save(options.checkpoint, state | {"epochs": epoch + 1})
    if rank == 0:
        evaluate(model, test_data)


def compare(model: Hstu, histories: movielens.Histories, batch_size: int) -> None:
    device = model.films.weight.device
    data, padded = Users(histories, device, hold_out=True), PaddedHstu(model.config).to(device)
    batches = shuffle(data, batch_size, 0)[:3]

    def step(version: Hstu, users: list[int]) -> None:
        compute_gradients(version, data, users)
        version.zero_grad()

    ours, theirs = (
        [functools.partial(step, version, users) for users in batches]
        for version in (model, padded)
    )
    step_cost.compare(ours, theirs, device)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=32, help="users, over all processes")
    parser.add_argument("--checkpoint", type=Path, default="hstu.pt", help="resumed if it exists")
    parser.add_argument("--compare", action="store_true", help="time a step against padding")
    options = parser.parse_args()

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    histories = movielens.load_histories()
    longest = int((histories.offsets[1:] - histories.offsets[:-1]).max())
    torch.manual_seed(0)
    model = Hstu(Config(int(histories.films.max()) + 1, longest)).to(device)
    if options.compare:
        compare(model, histories, options.batch_size)
    elif dist.is_torchelastic_launched():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        train(model, histories, options)
        dist.destroy_process_group()
    else:
        train(model, histories, options)


if __name__ == "__main__":
    main()
