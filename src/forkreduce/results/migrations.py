"""Bringing a saved result of version 1 up to date, as it is loaded."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from ..types.checks import NOT_CHECKED
from ..types.citations import unmatched_quotes
from ..types.walk import is_within
from .corpus import DocumentResult

if TYPE_CHECKING:
    from .run import RunResult

_UNREADABLE = re.compile(r"Cannot read .+?: (?P<reason>[A-Z].*?)(?:, or use load\(.*|\.)?", re.DOTALL)


def upgrade_result(result: RunResult) -> None:
    """Version 1 recorded no fault for an answer that was left unchecked, or for a quote that no check looked at."""
    if not result.documents.documents:
        return
    for answer in result.answers.values():
        if answer.needs_review and not answer.check_failures:
            answer.check_failures = [NOT_CHECKED]
        faults = unmatched_quotes(answer.output, answer.spans, result.citation_fields, answer.check_failures)
        if faults and not answer.failure:
            answer.check_failures = answer.check_failures + faults
            answer.needs_review = not answer.dropped
    if report := result.report:
        report.check_failures += unmatched_quotes(
            result.merged, result.merged_spans, result.citation_fields, report.check_failures
        )
        for name in report.covered + report.uncovered:
            query_id, path = result.sources.get(name, (name, "$"))
            faults = result.answers[query_id].check_failures
            if name not in report.unverified and any(is_within(fault.path, path) for fault in faults):
                report.unverified.append(name)


def upgrade_document(document: DocumentResult) -> DocumentResult:
    """Version 1 kept the reason why a file could not be read only inside the failure's message."""
    failure = document.failure
    if failure and (match := _UNREADABLE.fullmatch(failure.message)):
        return replace(document, failure=replace(failure, detail={**failure.detail, "reason": f"{match['reason']}."}))
    return document
