// A corpus keeps each document's page compressed. Searching and the lists need a little of each.
const packs = new Map(all("script[data-name]").map((pack) => [nameOf(pack), pack]));
const library = new Map();
let reading = null;

async function unpack(name) {
  const binary = atob(packs.get(name).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  const html = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  const template = make("template", { innerHTML: html }); // Its text was escaped when the page was written.
  return template.content.querySelector(".review");
}

// What is kept of a document: its cards, the notices that no card tells, and its words.
function entryOf(review) {
  const cards = all(".item", review).map((card) => ({
    id: card.dataset.id,
    html: card.outerHTML,
    words: searchedText(card),
    needsAttention: card.matches(".attention"),
  }));
  return {
    findings: cards.filter((card) => card.id === undefined),
    answers: new Map(cards.filter((card) => card.id !== undefined).map((card) => [card.id, card])),
    hasRun: !review.querySelector(".never-run"),
    notices: all(".notices .whole", review).map((notice) => notice.outerHTML),
    words: fold(joinedText(all(".block", review))),
  };
}

// Several are unpacked at once, as most of the time is spent waiting. The page stays usable meanwhile.
function readLibrary() {
  const names = packs.keys();
  const readSome = async () => {
    for (const name of names) library.set(name, entryOf(await unpack(name)));
  };
  return (reading ??= Promise.all(Array.from({ length: 8 }, readSome)));
}

const isLibraryRead = () => library.size === packs.size;
const elementOf = (html) => make("template", { innerHTML: html }).content.firstElementChild;
