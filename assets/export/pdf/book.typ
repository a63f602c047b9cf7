// A book's pages in reading order: front matter, the story, back matter, and endpapers as padding.

#import "matter.typ": *
#show: apply-defaults

#let sequence = data.sequence

#sequence.front.map(render-part).join()
#render-pages()
#sequence.back.map(render-part).join()

// Returns the number of endpapers that the binding needs. Needs context.
#let count-padding() = {
  let story-end = query(<marker>).filter(marker => marker.value == str(data.pages.last().number))
  if data.page_multiple == 1 or story-end.len() == 0 { return 0 }
  let count = story-end.last().location().page() + sequence.back.len() + sequence.last.len()
  calc.max(data.min_pages - count, calc.rem-euclid(-count, data.page_multiple))
}

#context for index in range(count-padding()) {
  let palettes = data.endpaper_palettes
  render-patterned-page(parse-palette(palettes.at(calc.rem(index, palettes.len()))), none)
}
#sequence.last.map(render-part).join()

#context [#metadata((
  page_count: counter(page).final().first(),
  padding_count: count-padding(),
  page_numbers: query(<marker>).rev().map(marker => (marker.value, marker.location().page())).to-dict(),
)) <counts>]
