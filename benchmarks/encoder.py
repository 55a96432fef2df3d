"""Training examples a second: BERT-More's sentences, trained our way and the paper's way."""

import argparse
import time
from collections.abc import Callable

import torch
from transformers import AutoModel, AutoTokenizer

import peerage
from peerage.cli.display import print_table
from peerage.core.runtime import Runtime
from peerage.methods.bert.more import BertMore
from peerage.text.encoder import fast_bfloat16
from peerage.training.module import Regressor
from peerage.training.network import Examples

WARM_UP_STEPS = 1


def rate(step: Callable[[torch.Tensor], None], batches: list[torch.Tensor]) -> float:
    for rows in batches[:WARM_UP_STEPS]:
        step(rows)
    started = time.perf_counter()
    for rows in batches[WARM_UP_STEPS:]:
        step(rows)
    if batches[0].is_cuda:
        torch.cuda.synchronize()
    return sum(map(len, batches[WARM_UP_STEPS:])) / (time.perf_counter() - started)


def ours(method: BertMore, ratings: peerage.Ratings, runtime: Runtime) -> Regressor:
    network = method._starting_network(ratings, runtime)[1].train()
    examples = Examples(method._training_inputs(ratings, runtime), ratings.values)
    return Regressor(
        network, examples, examples, method._training_config(len(ratings), network), runtime
    )


def our_step(module: Regressor) -> Callable[[torch.Tensor], None]:
    (optimizer,), _ = module.configure_optimizers()

    def step(rows: torch.Tensor) -> None:
        optimizer.zero_grad()
        module.loss(rows).backward()
        module.on_before_optimizer_step(optimizer)
        optimizer.step()

    return step


def plain_step(module: Regressor, encoder: str) -> Callable[[torch.Tensor], None]:
    """The same sentences, padded to 128 tokens, in float32, with torch's default AdamW."""
    device = module.runtime.device
    tokenizer, model = AutoTokenizer.from_pretrained(encoder), AutoModel.from_pretrained(encoder)
    head = torch.nn.Sequential(torch.nn.Dropout(0.3), torch.nn.Linear(model.config.hidden_size, 1))
    optimizer = torch.optim.AdamW(
        torch.nn.ModuleList([model, head]).to(device).train().parameters(), 2e-5
    )

    def step(rows: torch.Tensor) -> None:
        inputs, targets = module.examples.take(rows)
        texts = module.network.sentences.of_ratings(*inputs)
        tokens = tokenizer(
            texts, padding="max_length", max_length=128, truncation=True, return_tensors="pt"
        )
        optimizer.zero_grad()
        predictions = head(model(**tokens.to(device))[0][:, 0]).squeeze(-1)
        torch.nn.functional.mse_loss(predictions, targets).backward()
        optimizer.step()

    return step


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser("python -m benchmarks.encoder", description=__doc__)
    parser.add_argument("--dataset", default="movie_reviews")
    parser.add_argument("--encoder", default="google-bert/bert-base-uncased")
    parser.add_argument("--sentiment-model", default=BertMore().sentiment_model)
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    runtime = Runtime(device=options.device)
    ratings = peerage.load_dataset(options.dataset).to(runtime.device)
    models = {"encoder": options.encoder, "sentiment_model": options.sentiment_model}

    def batches(module: Regressor) -> list[torch.Tensor]:
        return list(module.train_dataloader())[: WARM_UP_STEPS + options.steps]

    paper = ours(BertMore(preset="paper", **models), ratings, runtime)
    rates = {
        "padded to 128, float32": rate(plain_step(paper, options.encoder), batches(paper)),
        "preset=paper": rate(our_step(paper), batches(paper)),
    }
    fast = ours(BertMore(encoder_rate=2e-5, batch_size=1024, **models), ratings, runtime)
    rates["preset=fast, fine-tuning"] = rate(our_step(fast), batches(fast))
    slowest = rates["padded to 128, float32"]
    rows = [[name, f"{each:.1f}", f"{each / slowest:.1f}x"] for name, each in rates.items()]
    title = f"{options.encoder}; native bfloat16: {fast_bfloat16(torch.device(runtime.device))}"
    print_table(["", "examples a second", "ratio"], rows, title)
    return rates


if __name__ == "__main__":
    main()
