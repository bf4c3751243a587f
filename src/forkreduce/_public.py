"""The public names."""

from .calls.executor import Executor, LocalExecutor
from .calls.limits import Limits
from .calls.models import openai_compatible_model
from .chunks import MapReduceResult, map_reduce
from .citations import AskAgain, CitationCheck, CitationRepair, ClaimCheck, SecondLook
from .corpus import Corpus, Recipe
from .files import load, split_text
from .plan.gapfill import AcceptLeads, GapFill, LeadPolicy, LeadReport, Scope
from .plan.plan import Plan
from .plan.provenance import Provenance, ProvenanceCheck
from .plan.steps import AcceptUncovered, CoveragePolicy, FollowUp, RoundState
from .results.corpus import CorpusFinished, CorpusResult, DocumentReady, DocumentResult
from .results.marks import Mark
from .results.run import RoundRecord, RunError, RunResult
from .session import Options, Session, build
from .stores import Store
from .types.actions import Accept, Action, Drop, Fail, RequireReason, Retry
from .types.checks import Check, CheckContext, CheckFailure, CheckReport, Repair
from .types.documents import END_MARKER, Block, Document, DocumentIndex, Span
from .types.errors import (
    CacheMissWarning,
    ContextEstimateWarning,
    ForkReduceError,
    PrefixMismatchWarning,
    UnregisteredOutputError,
)
from .types.estimate import Estimate
from .types.events import AnswerReady, CallFinished, Event, MergeReady, RoundStarted, RunFinished
from .types.failures import Failure, FailureKind, Issue
from .types.outputs import Citation, DiscardExplanation, DiscardExplanations, Traced
from .types.policy import Budget, BudgetReport, Policy, Price
from .types.query import ContextWarning, Query, QueryResult, Stretch
from .types.reports import ReduceItem, ReduceOutcome, ReduceReport
from .types.usage import UsageSummary

__all__ = [
    "END_MARKER",
    "Accept",
    "AcceptLeads",
    "AcceptUncovered",
    "Action",
    "AnswerReady",
    "AskAgain",
    "Block",
    "Budget",
    "BudgetReport",
    "CacheMissWarning",
    "CallFinished",
    "Check",
    "CheckContext",
    "CheckFailure",
    "CheckReport",
    "Citation",
    "CitationCheck",
    "CitationRepair",
    "ClaimCheck",
    "ContextEstimateWarning",
    "ContextWarning",
    "Corpus",
    "CorpusFinished",
    "CorpusResult",
    "CoveragePolicy",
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
    "FollowUp",
    "ForkReduceError",
    "GapFill",
    "Issue",
    "LeadPolicy",
    "LeadReport",
    "Limits",
    "LocalExecutor",
    "MapReduceResult",
    "Mark",
    "MergeReady",
    "Options",
    "Plan",
    "Policy",
    "PrefixMismatchWarning",
    "Price",
    "Provenance",
    "ProvenanceCheck",
    "Query",
    "QueryResult",
    "Recipe",
    "ReduceItem",
    "ReduceOutcome",
    "ReduceReport",
    "Repair",
    "RequireReason",
    "Retry",
    "RoundRecord",
    "RoundStarted",
    "RoundState",
    "RunError",
    "RunFinished",
    "RunResult",
    "Scope",
    "SecondLook",
    "Session",
    "Span",
    "Store",
    "Stretch",
    "Traced",
    "UnregisteredOutputError",
    "UsageSummary",
    "build",
    "load",
    "map_reduce",
    "openai_compatible_model",
    "split_text",
]
