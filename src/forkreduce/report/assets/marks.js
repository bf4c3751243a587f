// Marking answers on the served page. The server checks and saves each mark, and sends the markup that shows it.
(() => {
  const session = document.querySelector('meta[name="marks"]');
  if (!session) return;
  const ANSWER = "[data-document][data-id]";
  const POLL_MS = 3000;
  const PATIENCE_MS = 60000;
  const KEYS = { a: "accept", c: "correct", f: "flag", n: "note" };
  const changed = new Map(); // The latest markup of each answer that was marked since the page was made.
  const forms = new Map(); // Open forms outlive their answers' markup, so that nothing typed is lost.
  let version = session.content;
  let isOutdated = false;
  let lastRequest = Promise.resolve();
  let citingForm = null;

  const button = (text, onclick, ...more) => make("button", { type: "button", onclick }, text, ...more);
  const field = (text, control) => make("label", { className: "mark-field" }, text, control);
  const keyOf = (answer) => JSON.stringify([answer.document, answer.id]);
  const dataOf = (card) => JSON.parse(card.querySelector(".marks").dataset.marking);
  const cards = (root = document) => [root, ...root.querySelectorAll(ANSWER)].filter((each) => each.matches?.(ANSWER));
  const cardOf = (key) => cards().find((card) => keyOf(card.dataset) === key && card.offsetParent);

  const said = make("p", { className: "mark-said", ariaLive: "polite" });
  const banner = make("p", { className: "mark-banner", role: "alert", hidden: true });
  const citeButton = make("button", { type: "button", className: "mark-cite", hidden: true }, "Cite this text");
  document.body.append(said, banner, citeButton);

  // Requests go one at a time, so that marks are saved, and shown, in the order in which they were made.
  function exchange(options = {}) {
    const request = lastRequest.then(async () => {
      const signal = AbortSignal.timeout(PATIENCE_MS);
      const response = await fetch(`marks?since=${encodeURIComponent(version)}`, { ...options, signal }).catch(() => {
        throw new Error("The server did not answer. Is forkreduce open still running?");
      });
      if (!response.ok) throw new Error(await response.text());
      takeChanges(await response.json());
    });
    lastRequest = request.catch(() => {});
    return request;
  }

  function takeChanges(changes) {
    version = changes.version;
    isOutdated = changes.is_outdated;
    warn(isOutdated ? "The review was run again. Reload the page to see it." : changes.problem);
    for (const answer of changes.answers) changed.set(keyOf(answer), answer);
    if (!changes.answers.length) return;
    dress(document);
    if (!isOutdated) changes.answers.forEach(dressCell);
    if (viewOf(place) === "question" && isList()) showValues();
  }

  function warn(text) {
    if (banner.textContent !== text) banner.textContent = text;
    banner.hidden = !text;
  }

  // Bring the answers inside an element up to date, and give them their controls.
  function dress(root) {
    for (const card of cards(root)) {
      if (!card.querySelector(".marks")) continue;
      const key = keyOf(card.dataset);
      const latest = changed.get(key);
      // After a rerun, the same id can stand for an answer that this page does not show.
      if (latest && card.shownMark !== latest && latest.seen === dataOf(card).seen) {
        card.shownMark = latest;
        card.words = undefined;
        card.querySelector(".marks").outerHTML = latest.marks; // Escaped by the server.
        card.classList.toggle("attention", latest.needs_attention);
      }
      if (!card.querySelector(".mark-buttons")) card.append(buttonsFor(card));
      card.querySelector(".mark-undo").hidden = !dataOf(card).decision;
      const form = forms.get(key);
      if (form && !form.offsetParent && card.offsetParent) card.querySelector(".mark-buttons").after(form);
    }
  }

  function dressCell(answer) {
    const cell = cellOf(answer.document, answer.id);
    if (!cell?.matches("td")) return;
    gridFilter = null; // The filter is applied again when the grid is next shown.
    cell.querySelector(".mark-badge")?.remove();
    cell.insertAdjacentHTML("beforeend", answer.badge);
    cell.classList.toggle("attention", answer.needs_attention);
  }

  const actions = {
    accept: (card) => save(card, { decision: "accepted" }),
    correct: (card) => openForm(card, "corrected", "answer"),
    flag: (card) => save(card, { decision: "flagged" }),
    note: (card) => openForm(card, dataOf(card).is_stale ? "flagged" : dataOf(card).decision || "flagged", "note"),
    undo: async (card) => (await save(card, { decision: "cleared" })) && card.focus({ preventScroll: true }),
  };

  function buttonsFor(card) {
    const buttons = Object.entries(KEYS).map(([key, name]) => {
      const label = name[0].toUpperCase() + name.slice(1);
      const control = button(label, () => actions[name](card), make("kbd", { ariaHidden: "true" }, key));
      return Object.assign(control, { ariaKeyShortcuts: key });
    });
    const undo = Object.assign(button("Take back", () => actions.undo(card)), { className: "mark-undo" });
    return make("div", { className: "mark-buttons", role: "group", ariaLabel: "Your decision" }, ...buttons, undo);
  }

  async function save(card, mark) {
    const { document: name, id } = card.dataset;
    const body = JSON.stringify({ document: name, id, seen: dataOf(card).seen, ...mark });
    card.querySelector(".mark-error")?.remove();
    try {
      await exchange({ method: "POST", headers: { "Content-Type": "application/json" }, body });
    } catch (error) {
      const message = make("p", { className: "mark-error", role: "alert" }, `Not saved. ${error.message}`);
      if (card.offsetParent) card.append(message);
      else alert(`Your mark on ${id} of ${name} was not saved. ${error.message}`); // The reviewer has moved on.
      message.scrollIntoView({ block: "nearest" });
      return false;
    }
    said.textContent = `Saved: ${id} ${mark.decision}.`;
    return true;
  }

  function answerControl({ type, choices }) {
    const options = type === "yes/no" ? ["Yes", "No"] : choices;
    if (options.length) return make("select", {}, new Option("Choose…", ""), ...options.map((each) => new Option(each, each)));
    if (type === "text") return make("textarea", { rows: 2, dir: "auto" });
    return make("input", { type, step: "any" });
  }

  function formFor(key, data) {
    const radio = (value, text) => make("label", {}, make("input", { type: "radio", name: "decision", value }), text);
    const answer = Object.assign(answerControl(data), { name: "answer", required: true, value: data.answer });
    const missing = make("input", { type: "checkbox", name: "missing", checked: data.decision === "corrected" && !data.answer });
    const passage = make("input", { name: "passage", dir: "auto", placeholder: "Select it in the source, or paste it here" });
    const form = make("form", { className: "mark-form", ariaLabel: `Mark as ${session.dataset.name}` },
      make("div", { className: "mark-row", role: "radiogroup", ariaLabel: "Decision" },
        radio("accepted", " Accept"), radio("corrected", " Correct"), radio("flagged", " Flag")),
      make("fieldset", { name: "correction" },
        field("The right answer", answer),
        make("label", {}, missing, " Not found in the document"),
        field("Passage that shows it", passage),
        make("ul")),
      field("Note", make("textarea", { name: "note", rows: 2, dir: "auto", value: data.note })),
      make("div", { className: "mark-row" }, make("button", { type: "submit" }, "Save"), button("Cancel", () => closeForm(key))));
    cite(form, data.cite);
    // The page's own keys and clicks mean nothing inside a form.
    for (const name of ["click", "input", "change", "keydown"]) form.addEventListener(name, (event) => event.stopPropagation());
    form.addEventListener("change", () => showFields(form));
    form.addEventListener("focusin", () => (citingForm = form));
    form.addEventListener("keydown", (event) => {
      if (event.key === "Escape") closeForm(key);
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.target.matches("button")) return;
      event.preventDefault();
      form.requestSubmit();
    });
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (form.ariaBusy) return;
      form.ariaBusy = "true";
      if (await save(form.closest(ANSWER), markIn(form))) closeForm(key);
      form.ariaBusy = null;
    });
    return form;
  }

  function showFields({ elements }) {
    elements.correction.hidden = elements.correction.disabled = elements.decision.value !== "corrected";
    elements.answer.disabled = elements.missing.checked;
  }

  function markIn(form) {
    const { decision, answer, missing, passage, note } = form.elements;
    const mark = { decision: decision.value, note: note.value };
    if (mark.decision !== "corrected") return mark;
    const cited = [...form.querySelectorAll("li")].map((entry) => entry.passage);
    if (passage.value.trim()) cited.push(["", passage.value]);
    return { ...mark, answer: missing.checked ? null : answer.value, cite: cited };
  }

  function openForm(card, decision, focused) {
    const key = keyOf(card.dataset);
    if (!forms.has(key)) forms.set(key, formFor(key, dataOf(card)));
    const form = forms.get(key);
    const isNew = !form.elements.decision.value;
    if (isNew || decision === "corrected") form.elements.decision.value = decision;
    if (decision === "corrected") cite(form, selectedPassages());
    showFields(form);
    card.querySelector(".mark-buttons").after(form);
    (form.elements[focused].disabled ? form.elements.missing : form.elements[focused]).focus();
    form.scrollIntoView({ block: "nearest" });
  }

  function closeForm(key) {
    const hadFocus = forms.get(key)?.contains(document.activeElement);
    forms.get(key)?.remove();
    forms.delete(key);
    cardOf(key)?.querySelector(".mark-error")?.remove();
    if (hadFocus) cardOf(key)?.focus({ preventScroll: true });
  }

  function cite(form, passages) {
    for (const passage of passages) {
      const entry = make("li", { passage }, make("bdi", {}, passage[1]), button("Remove", () => entry.remove()));
      form.querySelector("ul").append(entry);
    }
  }

  // The text that is selected in the source, as [block id, text] pairs.
  function selectedPassages() {
    const selection = getSelection();
    if (selection.isCollapsed) return [];
    const range = selection.getRangeAt(0);
    const blocks = [...document.querySelectorAll("[data-block-id]")].filter((block) => range.intersectsNode(block));
    const passages = blocks.map((block) => {
      const part = new Range();
      part.selectNodeContents(block);
      if (block.contains(range.startContainer)) part.setStart(range.startContainer, range.startOffset);
      if (block.contains(range.endContainer)) part.setEnd(range.endContainer, range.endOffset);
      return [block.dataset.blockId, part.toString().trim()];
    });
    return passages.filter(([, text]) => text);
  }

  const isCiting = () => citingForm?.isConnected && citingForm.elements.decision.value === "corrected";
  const currentCard = () =>
    document.activeElement.closest(ANSWER) ?? cards().find((card) => card.hasAttribute("aria-current") && card.offsetParent);

  for (const name of ["selectionchange", "shown"]) {
    document.addEventListener(name, () => {
      citeButton.hidden = !(selectedPassages().length && (isCiting() || currentCard()));
    });
  }
  citeButton.addEventListener("pointerdown", (event) => event.preventDefault()); // It would end the selection.
  citeButton.addEventListener("click", () => {
    actions.correct(isCiting() ? citingForm.closest(ANSWER) : currentCard());
    citeButton.hidden = true;
  });

  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input, select, textarea");
    if (!KEYS[event.key] || isTyping || event.repeat || event.altKey || event.ctrlKey || event.metaKey) return;
    const card = event.key === "c" && selectedPassages().length && isCiting() ? citingForm.closest(ANSWER) : currentCard();
    if (!card?.querySelector(".marks")) return;
    event.preventDefault();
    actions[KEYS[event.key]](card);
  });

  const help = [["a", "Accept the answer"], ["c", "Correct it, citing any text selected in the source"], ["f", "Flag it"], ["n", "Add a note"]];
  for (const [key, text] of help) {
    document.querySelector(".keys dl").append(make("dt", {}, make("kbd", {}, key)), make("dd", {}, text));
  }
  document.addEventListener("shown", (event) => dress(event.detail));
  addEventListener("beforeunload", (event) => forms.size && event.preventDefault());
  (async function poll() {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (!document.hidden) await exchange().catch((error) => warn(`Marks cannot be saved now. ${error.message}`));
    poll();
  })();
})();
