"""The public names."""

from .chunks import MapReduceResult, map_reduce
from .citations import CitationCheck, CitationRepair
from .core.actions import Accept, Drop, Fail, RequireReason, Retry
from .core.checks import CheckFailure, CheckReport
from .core.corpus_results import CorpusFinished, CorpusResult, DocumentReady, DocumentResult
from .core.documents import END_MARKER, Block, Document, DocumentIndex, Span
from .core.errors import (
    CacheMissWarning,
    ContextEstimateWarning,
    ForkReduceError,
    PrefixMismatchWarning,
    UnregisteredOutputError,
)
from .core.estimate import Estimate
from .core.events import AnswerReady, CallFinished, Event, MergeReady, RoundStarted, RunFinished
from .core.failures import Failure, FailureKind
from .core.outputs import Citation, DiscardExplanation, DiscardExplanations, Traced
from .core.policy import Budget, BudgetReport, Policy, Price
from .core.query import ContextWarning, Query, QueryResult
from .core.reports import ReduceItem, ReduceOutcome, ReduceReport
from .core.results import RoundRecord, RunError, RunResult
from .core.usage import UsageSummary
from .corpus import Corpus
from .execution.executor import Executor, LocalExecutor
from .execution.stores import Store
from .files import load, split_text
from .models.choice import openai_compatible_model
from .pipeline.gapfill import AcceptLeads, GapFill, LeadReport, Scope
from .pipeline.plan import Plan
from .pipeline.provenance import Provenance
from .pipeline.steps import AcceptUncovered, RoundState
from .session import Session, build

__all__ = [
    "END_MARKER",
    "Accept",
    "AcceptLeads",
    "AcceptUncovered",
    "AnswerReady",
    "Block",
    "Budget",
    "BudgetReport",
    "CacheMissWarning",
    "CallFinished",
    "CheckFailure",
    "CheckReport",
    "Citation",
    "CitationCheck",
    "CitationRepair",
    "ContextEstimateWarning",
    "ContextWarning",
    "Corpus",
    "CorpusFinished",
    "CorpusResult",
    "DiscardExplanation",
    "DiscardExplanations",
    "Document",
    "DocumentIndex",
    "DocumentReady",
    "DocumentResult",
    "Drop",
    "Estimate",
    "Event",
    "Executor",
    "Fail",
    "Failure",
    "FailureKind",
    "ForkReduceError",
    "GapFill",
    "LeadReport",
    "LocalExecutor",
    "MapReduceResult",
    "MergeReady",
    "Plan",
    "Policy",
    "PrefixMismatchWarning",
    "Price",
    "Provenance",
    "Query",
    "QueryResult",
    "ReduceItem",
    "ReduceOutcome",
    "ReduceReport",
    "RequireReason",
    "Retry",
    "RoundRecord",
    "RoundStarted",
    "RoundState",
    "RunError",
    "RunFinished",
    "RunResult",
    "Scope",
    "Session",
    "Span",
    "Store",
    "Traced",
    "UnregisteredOutputError",
    "UsageSummary",
    "build",
    "load",
    "map_reduce",
    "openai_compatible_model",
    "split_text",
]
