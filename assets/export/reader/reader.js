"use strict";

const TURN_TIMING = { duration: 650, easing: "cubic-bezier(.45, .05, .3, 1)", fill: "both" };
const MIN_SWIPE_PIXELS = 40;
const SILENT_PAGE_MILLISECONDS = 2500; // The duration of a page without a recording.

const getElement = (id) => document.getElementById(id);
const book = getElement("book");
const spreads = [...book.children];
const recordings = JSON.parse(getElement("recordings").textContent);
const readingDirection = document.dir === "rtl" ? -1 : 1;
const lastIndex = spreads.length - 1;
// Shared by all pages: Safari allows playback only on an element that a user gesture started.
const audio = new Audio();
let currentIndex = 0;
let isNarrating = false;
let loadedRecording = null;
let narrationTimer;

function showSpread(index) {
  const targetIndex = Math.max(0, Math.min(lastIndex, index));
  if (targetIndex === currentIndex) return;
  const previousIndex = currentIndex;
  currentIndex = targetIndex;
  renderCurrentSpread();
  if (!matchMedia("(prefers-reduced-motion: reduce)").matches) {
    animatePageTurn(spreads[previousIndex], spreads[targetIndex], Math.sign(targetIndex - previousIndex) * readingDirection);
  }
  pausePlayback();
  loadedRecording = null;
  if (isNarrating) narrationTimer = setTimeout(playRecording, TURN_TIMING.duration);
}

function renderCurrentSpread() {
  spreads.forEach((spread, index) => (spread.hidden = index !== currentIndex));
  getElement("page-indicator").textContent = spreads[currentIndex].dataset.indicator;
  getElement("previous").setAttribute("aria-disabled", currentIndex === 0);
  getElement("next").setAttribute("aria-disabled", currentIndex === lastIndex);
  spreads[currentIndex + 1]?.querySelector("img")?.decode().catch(() => {});
}

// Clipped clones of the two spreads form the front and back of the turning page. A single page slides.
function animatePageTurn(from, to, direction) {
  book.querySelectorAll(".turning").forEach((clone) => clone.remove());
  const animateClone = (spread, clipPath, transform) => {
    const clone = Object.assign(spread.cloneNode(true), { hidden: false, inert: true });
    clone.classList.add("turning");
    clone.style.clipPath = clipPath;
    book.append(clone);
    clone.animate({ transform }, TURN_TIMING).onfinish = () => clone.remove();
  };
  const toRotation = (degrees) => `rotateY(${degrees * direction}deg)`;
  if (matchMedia("(orientation: portrait)").matches || !from.matches(".facing") || !to.matches(".facing")) {
    animateClone(from, "none", ["none", `translateX(${-100 * direction}vw) rotate(${-4 * direction}deg)`]);
    return;
  }
  const halves = ["inset(0 50% 0 0)", "inset(0 0 0 50%)"];
  const [destinationClip, sourceClip] = direction > 0 ? halves : halves.reverse();
  animateClone(from, destinationClip, ["none", "none"]);
  animateClone(from, sourceClip, [toRotation(0), toRotation(-180)]);
  animateClone(to, destinationClip, [toRotation(180), toRotation(0)]);
}

function setNarrating(isEnabled) {
  isNarrating = isEnabled;
  getElement("narration-toggle")?.setAttribute("aria-pressed", isEnabled);
  getElement("play-prompt").hidden = true;
  pausePlayback();
  if (isEnabled) playRecording();
}

function playRecording() {
  const recording = recordings[currentIndex];
  if (!recording) {
    narrationTimer = setTimeout(advanceNarration, SILENT_PAGE_MILLISECONDS);
    return;
  }
  if (loadedRecording !== recording) audio.src = recording.url;
  loadedRecording = recording;
  // A page turn rejects `play()` with AbortError, and narration continues on the new page.
  audio.play().catch((error) => {
    if (error.name === "AbortError") return;
    setNarrating(false);
    if (error.name === "NotAllowedError") showPlayPrompt();
  });
}

// Shown when the browser's autoplay policy requires a user gesture.
function showPlayPrompt() {
  getElement("play-prompt").hidden = false;
  getElement("play-prompt").focus();
}

function pausePlayback() {
  clearTimeout(narrationTimer);
  audio.pause();
  book.querySelectorAll(".speaking").forEach((sentence) => sentence.classList.remove("speaking"));
}

function advanceNarration() {
  if (currentIndex >= recordings.length - 1) setNarrating(false);
  else showSpread(currentIndex + 1);
}

function highlightSentence() {
  if (audio.paused || !loadedRecording) return;
  const activeIndex = loadedRecording.timestamps.findLastIndex((start) => start <= audio.currentTime);
  spreads[currentIndex].querySelectorAll(".sentence").forEach((sentence, index) => {
    const isNewlyActive = index === activeIndex && !sentence.classList.contains("speaking");
    sentence.classList.toggle("speaking", index === activeIndex);
    if (isNewlyActive) sentence.scrollIntoView({ block: "nearest" });
  });
  requestAnimationFrame(highlightSentence);
}

function toggleFullScreen() {
  if (document.fullscreenElement) document.exitFullscreen();
  else if (document.fullscreenEnabled) document.documentElement.requestFullscreen();
}

function closeReader() {
  setNarrating(false);
  if (document.fullscreenElement) document.exitFullscreen();
  parent.postMessage("storybook:close", "*");
}

const scrollText = (top) => spreads[currentIndex].querySelector(".text")?.scrollBy({ top });
const showNext = () => showSpread(currentIndex + 1);
const showPrevious = () => showSpread(currentIndex - 1);
const keyHandlers = {
  ArrowRight: () => showSpread(currentIndex + readingDirection),
  PageDown: showNext,
  " ": showNext,
  ArrowLeft: () => showSpread(currentIndex - readingDirection),
  PageUp: showPrevious,
  Home: () => showSpread(0),
  End: () => showSpread(lastIndex),
  ArrowDown: () => scrollText(60),
  ArrowUp: () => scrollText(-60),
  f: toggleFullScreen,
  Escape: closeReader,
};

addEventListener("keydown", (event) => {
  const activatesButton = event.key === " " && event.target.closest("button");
  if (event.altKey || event.ctrlKey || event.metaKey || activatesButton || !keyHandlers[event.key]) return;
  event.preventDefault();
  keyHandlers[event.key]();
});

let swipeStartX = null;
book.addEventListener("pointerdown", (event) => {
  swipeStartX = event.isPrimary && event.pointerType !== "mouse" ? event.clientX : null;
});
book.addEventListener("pointerup", (event) => {
  const deltaX = swipeStartX === null ? 0 : event.clientX - swipeStartX;
  if (Math.abs(deltaX) >= MIN_SWIPE_PIXELS) showSpread(currentIndex - Math.sign(deltaX) * readingDirection);
});
book.addEventListener("click", (event) => {
  const distanceFromStart = readingDirection > 0 ? event.clientX : innerWidth - event.clientX;
  if (event.target.closest(".restart")) showSpread(0);
  else if (getSelection().isCollapsed) (distanceFromStart < innerWidth / 3 ? showPrevious : showNext)();
});

audio.addEventListener("playing", highlightSentence);
audio.addEventListener("ended", advanceNarration);
getElement("narration-toggle")?.addEventListener("click", () => setNarrating(!isNarrating));
getElement("play-prompt").addEventListener("click", () => setNarrating(true));
getElement("previous").addEventListener("click", showPrevious);
getElement("next").addEventListener("click", showNext);
getElement("fullscreen").addEventListener("click", toggleFullScreen);
getElement("close").addEventListener("click", closeReader);
getElement("fullscreen").hidden = !document.fullscreenEnabled;
getElement("close").hidden = parent === window;

document.documentElement.classList.add("paged");
renderCurrentSpread();
window.focus();
if (location.hash === "#play" && recordings.some(Boolean)) setNarrating(true);
