"""The engine for any endpoint: bounded concurrency, back-off and the spending cap around one provider."""

import asyncio
import math
import os
import random
import sys
import time
from contextlib import nullcontext
from dataclasses import replace

from pydantic import JsonValue

from stepworth.core.errors import InputError, needs_extra
from stepworth.engines.config import HostedModel, variable_named
from stepworth.engines.hosted import failures, prompt_length
from stepworth.engines.hosted.budget import Budget, CapReached, Charge
from stepworth.engines.hosted.failures import Failure
from stepworth.engines.hosted.prices import Tariff, find_tariff, worst_usd
from stepworth.engines.hosted.provider import Answer, Provider, Rejected, Unanswered, short_seed
from stepworth.engines.protocol import Completion, EngineError, EngineStopped, PromptTooLong, Reply, Request

FIRST_BACKOFF_SECONDS = 0.25
LONGEST_BACKOFF_SECONDS = 60.0
LONGEST_PAUSE_SECONDS = 900.0
FAILURES_IN_A_ROW = 10
SERVING_ATTEMPTS = 3
LONGEST_SERVING_PAUSE_SECONDS = 10.0
LEAST_ROOM = 1000
REASONING_TIMEOUT_SECONDS = 1800.0


class HostedEngine:
    def __init__(self, model: HostedModel, budget: Budget | None = None, *, serving: bool = False) -> None:
        """A paid model needs a `budget`, which it may share with other engines.

        A study stops at a fault that would repeat. When `serving`, no request's fault is held against the next.
        """
        self._model, self._budget, self._serving = model, budget, serving
        self._name = f"{model.model} at {model.url}"
        self._account = model.account
        self._attempts = SERVING_ATTEMPTS if serving and "attempts" not in model.model_fields_set else model.attempts
        with needs_extra("hosted"):
            self._tariff = self._checked_tariff()
            self._keys = {variable: self._read_key(variable) for variable in model.key_variables}
            keyed = model.model_copy(update={"extra_body": _with_keys(model.extra_body, self._keys)})
            self._provider = _connect(keyed, self._keys.get(model.header_key_variable or ""))
        self._slots = asyncio.Semaphore(model.concurrency)
        self._jitter = random.Random()
        self._paused_until = 0.0
        self._answered = False
        self._failures_in_a_row = 0
        self._stopped: Exception | None = None
        # What the endpoint's replies have shown so far.
        self._takes_seed = True
        self._room = model.extra_output_tokens
        self._overrun = 0
        self._markup = 1.0
        self._longest_whole = 0
        self._shortest_over_cap = math.inf
        self._length_check = asyncio.Lock()

    @property
    def device(self) -> str:
        return f"{self._model.provider} endpoint"

    @property
    def tasks_at_once(self) -> int:
        return self._model.concurrency

    def release(self, scope: str) -> None:
        """An endpoint keeps its own prompt cache."""

    async def close(self) -> None:
        await self._provider.close()

    async def generate(self, request: Request) -> Reply:
        if (fewest := prompt_length.fewest_tokens(request)) > request.max_input_tokens:
            raise request.over_input_cap(f"at least {fewest:,}")
        reply = Reply(await self._complete(request))
        await self._check_read_whole(request, reply.completion.input_tokens or 0)
        if (reply.completion.input_tokens or 0) > request.max_input_tokens and not self._serving:
            self._shortest_over_cap = min(self._shortest_over_cap, prompt_length.size(request))
        request.check_input_cap(reply)
        return reply

    async def _complete(self, request: Request) -> Completion:
        attempt, fits = 0, sys.maxsize
        while True:
            async with self._slots:
                await self._ready_for(request)
                room, seeded = min(self._room, fits), self._takes_seed
                result = await self._attempt(request, request.sampling.max_tokens + room, room=room)
            if isinstance(result, Completion):
                self._answered, self._failures_in_a_row = True, 0
                return result
            if result.kind == "too_long" and self._can_halve(room):  # this prompt leaves less of the context
                fits = room // 2
                continue
            if self._adapted(result, room, seeded):
                continue
            attempt += 1
            if result.kind != "transient":
                raise self._give_up(result)
            if (result.retry_after or 0) > LONGEST_PAUSE_SECONDS:
                raise self._stop(f"asked to wait {result.retry_after:.0f} s ({result.message}). Run again then")
            if result.retry_after is not None:  # a rate limit is the account's, so every call waits
                self._paused_until = max(self._paused_until, time.monotonic() + result.retry_after)
            if attempt == self._attempts:
                raise self._give_up(result)
            ceiling = min(LONGEST_BACKOFF_SECONDS, FIRST_BACKOFF_SECONDS * 2 ** min(attempt - 1, 16))
            await asyncio.sleep(ceiling * self._jitter.uniform(0.5, 1))

    async def _ready_for(self, request: Request) -> None:
        while (pause := self._paused_until - time.monotonic()) > 0:
            if self._serving and pause > LONGEST_SERVING_PAUSE_SECONDS:
                raise EngineError(f"{self._name}: asked to wait {pause:.0f} s more.")
            await asyncio.sleep(pause)
        if self._stopped:
            raise type(self._stopped)(str(self._stopped))
        if prompt_length.size(request) >= self._shortest_over_cap:
            raise request.over_input_cap("too many")

    def _adapted(self, failure: Failure, room: int, seeded: bool) -> bool:
        """Mend what needs no choice of the user's. `room` and `seeded` say how the failed call was sent."""
        if failure.kind == "seed" and seeded:
            self._takes_seed = False
        elif failure.kind == "ran_out":
            self._room = self._room or self._model.reasoning_room
        elif failure.names_output_cap and self._can_halve(room):
            self._room = min(self._room, room // 2)
        else:
            return False
        return True

    def _can_halve(self, room: int) -> bool:
        return room > LEAST_ROOM and not self._model.extra_output_tokens

    async def _attempt(self, request: Request, max_tokens: int, *, room: int) -> Completion | Failure:
        answer, usd, seconds = await self._paid_call(request, max_tokens)
        has_all_room = room or not self._model.reasoning_room
        if isinstance(answer, Answer):
            if not has_all_room and _ran_out_reasoning(answer, request):
                return Failure("ran_out", "the model reasoned to its output cap")
            return self._completion(answer, max_tokens, seconds, usd)
        if answer.kind == "filtered":
            return Completion(text="", finish="refusal", seconds=seconds)
        if answer.kind == "ran_out" and has_all_room:
            return Completion(text="", finish="length", seconds=seconds)
        return answer

    async def _paid_call(self, request: Request, max_tokens: int) -> tuple[Answer | Failure, float | None, float]:
        """One HTTP request under the cap: what came back, what it cost and how long it took."""
        try:
            async with (
                self._budget.spend(self._worst_usd(self._tariff, request, max_tokens))
                if self._budget and self._tariff
                else nullcontext(Charge())
            ) as charge:
                started = time.monotonic()
                answer = await self._ask(request, max_tokens)
                seconds = round(time.monotonic() - started, 4)
                if isinstance(answer, Answer):
                    charge.usd = self._cost(answer, max_tokens)
                elif not answer.maybe_billed:
                    charge.usd = 0.0
        except CapReached as reached:
            raise self._remembered(reached) from None
        return answer, charge.usd, seconds

    def _worst_usd(self, tariff: Tariff, request: Request, max_tokens: int) -> float:
        return self._markup * worst_usd(tariff, prompt_length.most_tokens(request), max_tokens + self._overrun)

    def _cost(self, answer: Answer, max_tokens: int) -> float | None:
        """An endpoint may reason outside the output cap, or charge over its price. Later calls allow for both."""
        if not (self._tariff and answer.usage):
            return answer.usd
        priced = self._tariff.usd(answer.usage, answer.served_model)
        self._overrun = max(self._overrun, answer.usage.output - max_tokens)
        if answer.usd and priced:
            self._markup = max(self._markup, answer.usd / priced)
        return round(priced if answer.usd is None else answer.usd, 9)

    async def _ask(self, request: Request, max_tokens: int) -> Answer | Failure:
        # A reasoning call that times out is paid for and then asked again.
        patient = self._room and "timeout" not in self._model.model_fields_set
        try:
            async with asyncio.timeout(REASONING_TIMEOUT_SECONDS if patient else self._model.timeout):
                seed = short_seed(request.seed) if self._takes_seed else None
                answer = await self._provider.ask(request, max_tokens, seed)
        except Rejected as rejected:
            body = rejected.body
            for key in self._keys.values():
                body = body.replace(key, "[key]")
            return failures.from_rejection(replace(rejected, body=body), self._model.header_key_variable)
        except TimeoutError:
            return failures.from_no_reply(TimeoutError())
        except Unanswered as error:
            return failures.from_no_reply(error)
        # No prompt is empty: a server that counts zero tokens is not counting.
        return answer if answer.usage and answer.usage.input else replace(answer, usage=None)

    def _completion(self, answer: Answer, max_tokens: int, seconds: float, usd: float | None) -> Completion | Failure:
        """Tell a model's own poor answer, which is an outcome, from a server's failure to deliver one."""
        usage = answer.usage
        if answer.finish is None:
            return Failure("transient", "the reply ended with an error or without a finish reason")
        if answer.finish == "stop" and not (answer.text or answer.tool_calls or (usage and usage.output)):
            return Failure("transient", "the reply was empty")
        # Much reasoning that ends at the model's own limit is an outcome, and costly to ask for again.
        if answer.finish == "length" and usage and usage.output < min(max_tokens // 2, 4 * LEAST_ROOM):
            return Failure(
                "transient",
                f"the reply was cut at {usage.output} of {max_tokens} tokens. Serve a longer context",
            )
        priced_by = "stated by the endpoint" if answer.usd is not None or not self._tariff else self._tariff.date
        return Completion(
            text=answer.text,
            finish=answer.finish,
            seconds=seconds,
            input_tokens=usage.input if usage else None,
            output_tokens=usage.output if usage else None,
            cached_tokens=usage.cached if usage else None,
            reasoning_tokens=usage.reasoning if usage else None,
            token_ids=answer.token_ids,
            usd=usd,
            price_date=None if usd is None else priced_by,
            account=None if usd is None else self._account,
            served_model=answer.served_model,
            tool_calls=answer.tool_calls or None,
            provider_state=answer.provider_state,
            option_probabilities=answer.option_probabilities,
            logprobs=answer.logprobs,
        )

    async def _check_read_whole(self, request: Request, tokens: int) -> None:
        """Ollama cuts a long prompt and says nothing. Only a prompt longer than any before it needs the test."""
        if self._model.provider != "openai" or self._model.base_url is None:
            return
        size = prompt_length.size(request)
        if size <= self._longest_whole or not prompt_length.may_be_cut(request, tokens, free=self._tariff is None):
            return
        async with self._length_check:
            if size <= self._longest_whole:
                return
            try:
                async with self._slots:
                    await self._ready_for(request)
                    again, _, _ = await self._paid_call(prompt_length.lengthened(request), 1)
            except EngineStopped:
                if tokens < prompt_length.fewest_tokens(request) or self._tariff is None:
                    raise
                return  # at the cap, the reply in hand is paid for and must be saved
            if not (isinstance(again, Answer) and again.usage):
                return
            if again.usage.input < tokens + prompt_length.FILLER_WORDS // 2:
                raise self._remembered(
                    PromptTooLong(
                        f"{self._name} cut a prompt of task {request.scope} to {tokens:,} tokens without saying so. "
                        "Serve a longer context (for Ollama, set OLLAMA_CONTEXT_LENGTH), or shorten the prompt."
                    )
                )
            self._longest_whole = size

    def _give_up(self, failure: Failure) -> Exception:
        if failure.kind == "too_long":
            return PromptTooLong(f"{self._name}: {failure.message}.")
        self._failures_in_a_row += 1
        if failure.kind == "fatal" or (failure.kind != "transient" and not self._answered):
            return self._stop(failure.message)
        if self._failures_in_a_row >= FAILURES_IN_A_ROW:
            return self._stop(f"{FAILURES_IN_A_ROW} requests in a row failed. The last: {failure.message}")
        return EngineError(f"{self._name}: {failure.message}.")

    def _stop(self, reason: str) -> Exception:
        return self._remembered(EngineStopped(f"{self._name}: {reason}."))

    def _remembered(self, error: Exception) -> Exception:
        """No call is sent after this error, unless serving."""
        if not self._serving:
            self._stopped = self._stopped or error
        return error

    def _checked_tariff(self) -> Tariff | None:
        if not self._model.is_paid:
            return None
        own_server = "If it is your own server and costs nothing, set `paid: false`."
        if self._budget is None:
            raise InputError(
                f"{self._name} is a paid endpoint with no spending cap. Set `cap_usd` in params.yaml; "
                f"`stepworth plan` estimates the bill. {own_server}"
            )
        tariff = find_tariff(self._model)
        if tariff is None:
            raise InputError(
                f"{self._name} has no known price, so its cap cannot be kept. In params.yaml add `price: "
                f"{{input: USD, output: USD}}`, per million tokens. {own_server}"
            )
        return tariff

    def _read_key(self, variable: str) -> str:
        key = os.environ.get(variable, "").strip()
        if not key:
            raise InputError(f"{self._name} needs a key. Export {variable} and run again.")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{variable} holds a character that no key has. Copy the key again.")
        return key


def _ran_out_reasoning(answer: Answer, request: Request) -> bool:
    if answer.finish != "length":
        return False
    # Some endpoints neither show their reasoning nor count it apart: the cap is used up, and there is no text.
    silent = not (answer.text or answer.tool_calls or request.options)
    return answer.shows_reasoning or bool(answer.usage and answer.usage.reasoning) or silent


def _with_keys(value: JsonValue, keys: dict[str, str]) -> JsonValue:
    if variable := variable_named(value):
        return keys[variable]
    if isinstance(value, dict):
        return {name: _with_keys(item, keys) for name, item in value.items()}
    return [_with_keys(item, keys) for item in value] if isinstance(value, list) else value


def _connect(model: HostedModel, key: str | None) -> Provider:
    # Given no key, an SDK would look for one in the environment and send that to this address.
    key = key or "none"
    if model.provider == "anthropic":
        from stepworth.engines.hosted.anthropic_messages import AnthropicMessages

        return AnthropicMessages(model, key)
    if model.provider == "gemini":
        from stepworth.engines.hosted.gemini_content import GeminiContent

        return GeminiContent(model, key)
    from stepworth.engines.hosted.openai_chat import OpenAIChat

    return OpenAIChat(model, key)
