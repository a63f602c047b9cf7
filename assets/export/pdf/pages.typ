// Content pages in each layout. Text shrinks to the smallest font size, then overflows to new pages.

#import "common.typ": *

// A page narrower than 7.5 inches, such as a booklet's, has smaller type.
#let type-scale = calc.clamp(geometry.width / 7.5in, 0.8, 1)
#let has-only-separate-text = data.pages.all(page-data => page-data.layout == "spread" or page-data.picture == none or page-data.text == "")
#let font-sizes = (if has-only-separate-text { (26, 24) } else { () } + (22, 20, 19, 18, 17, 16, 15, 14)).map(n => n * type-scale * 1pt)
#let overflow-font-size = 15pt * type-scale
#let gap = 0.3in
#let panel-inset = 0.26in

// Returns where the text goes: on a `separate` page, or `below`, `beside` or `over` the picture.
#let get-text-position(page-data) = {
  if page-data.layout == "spread" or page-data.picture == none { return "separate" }
  (banner: "below", bordered: "below", sidebar: "beside", fill: "over", across: "over").at(page-data.picture.kind)
}

// Returns how far `picture` extends below the top of the text area.
#let get-image-extent(picture) = picture.height * 1in + if picture.kind == "banner" { -geometry.vertical_margin } else { 2 * border-width }

#let get-text-area(page-data) = {
  let position = get-text-position(page-data)
  if position == "separate" {
    (text-width - if page-data.is_verse { 0in } else { 0.1 * text-width }, text-height - 1.2in)
  } else if position == "below" {
    (text-width, text-height - get-image-extent(page-data.picture) - gap)
  } else if position == "beside" {
    (text-width - page-data.picture.width * 1in - 2 * border-width - gap, text-height - 0.6in)
  } else {
    (text-width - 2 * panel-inset, text-height * if page-data.layout == "across" or page-data.text_scale > 1 { 0.4 } else { 0.26 })
  }
}

// Records which printed page has the part or story page `key`.
#let mark-page(key) = [#metadata(str(key)) <marker>]

#let place-full-bleed(body) = context {
  let margin = if calc.odd(here().page()) != is-right-to-left { geometry.inner_margin } else { geometry.outer_margin }
  place(top + left, dx: -margin, dy: -geometry.vertical_margin, block(width: geometry.width, height: geometry.height, body))
}

#let render-patterned-page(palette, body) = page(fill: palette.medium, background: draw-pattern(mix-medium-accent(palette)), body)

// Renders each line as its own paragraph, so that a line too long for `width` has a hanging indent.
#let render-verse(string, size, width) = context {
  let body = text(size, render-paragraphs(string))
  let natural-width = measure(body).width
  if natural-width <= width { return block(width: natural-width + 0.1pt, align(start, body)) }
  set text(size)
  set par(hanging-indent: 1.2em, spacing: 0.8em)
  block(width: width, align(start, string.split("\n").map(line => if line.trim() == "" { v(0.7em) } else { render-paragraphs(line) }).join()))
}

#let render-text-block(page-data, size, width) = {
  let body = text(size, render-paragraphs(page-data.text))
  if page-data.is_verse {
    render-verse(page-data.text, size, width)
  } else if data.is_text_centered {
    align(center, context balance-lines(body, calc.min(width, measure(body).width + 0.1pt)))
  } else {
    block(width: width, align(start, body))
  }
}

#let render-overflowing-text(page-data) = if page-data.is_verse {
  render-verse(page-data.text, overflow-font-size, text-width)
} else {
  text(overflow-font-size, render-paragraphs(page-data.text))
}

#let render-picture-page(picture, palette, marker) = if picture.kind == "fill" {
  page(fill: palette.light, marker + place-full-bleed(render-image(picture)))
} else if picture.kind == "banner" {
  let wave-height = (geometry.height - picture.height * 1in) / 2
  let wave = draw-wave(geometry.width, wave-height + wave-depth + 2pt, palette.medium)
  page(fill: palette.medium, marker + place-full-bleed({
    place(horizon + left, render-image(picture))
    place(top + left, dy: -2pt, rotate(180deg, wave))
    place(bottom + left, dy: 2pt, wave)
    for side in (top, bottom) { place(side + left, draw-pattern(mix-medium-accent(palette), height: wave-height, can-clip: false)) }
  }))
} else {
  render-patterned-page(palette, marker + align(center + horizon, render-bordered-image(picture)))
}

#let render-text-page(page-data, size, palette, marker) = page(fill: palette.light, if size == none {
  render-overflowing-text(page-data)
} else {
  align(center + horizon, {
    render-text-block(page-data, size, get-text-area(page-data + (layout: "spread")).first())
    v(0.5in)
    draw-ornament(palette.medium)
  })
} + marker)

#let place-text-panel(page-data, size, palette) = place(
  center + if page-data.picture.is_text_at_top { top } else { bottom },
  block(fill: palette.light, inset: panel-inset, radius: 0.2in, render-text-block(page-data, size, get-text-area(page-data).first())),
)

// Each page shows its half of the picture, and the strip of the other half that is in its bleed.
#let render-across-pages(page-data, size, palette, marker) = for is-left in (not is-right-to-left, is-right-to-left) {
  let picture = page-data.picture
  let offset = if is-left { 0 } else { picture.width - data.geometry.width }
  page(fill: palette.light, {
    marker
    place-full-bleed(render-image(picture + (width: data.geometry.width, crop_left: picture.crop_left + offset)))
    if size != none and is-left == picture.is_text_on_left { place-text-panel(page-data, size, palette) }
  })
}

// Returns the first of `sizes` at which the page's text fits. Verse prefers one that wraps no line.
#let find-page-font-size(page-data, sizes) = {
  let (width, height) = get-text-area(page-data)
  let unwrapped-sizes = if page-data.is_verse and page-data.text.len() <= 6000 {
    let line-width = measure(text(100pt, render-paragraphs(page-data.text))).width
    sizes.filter(size => line-width * (size / 100pt) + 0.1pt <= width)
  } else { sizes }
  if unwrapped-sizes.len() > 0 { return find-font-size(page-data.text, unwrapped-sizes, width, height) }
  if measure(render-verse(page-data.text, sizes.last(), width), width: width).height <= height { sizes.last() }
}

#let render-page(page-data, size) = {
  let (picture, string, palette) = (page-data.picture, page-data.text, parse-palette(page-data.palette))
  let (position, marker) = (get-text-position(page-data), mark-page(page-data.number))
  if page-data.has_facing_pages {
    // Facing pages start on an even page. A page inserted for alignment is patterned, not blank.
    set page(fill: palette.medium, background: draw-pattern(mix-medium-accent(palette)))
    pagebreak(to: "even", weak: true)
  }
  if picture != none and picture.kind == "across" {
    render-across-pages(page-data, size, palette, marker)
  } else if picture != none and (string == "" or position == "separate" or (position == "over" and size == none)) {
    render-picture-page(picture, palette, marker)
  } else if picture != none {
    let (width, height) = get-text-area(page-data)
    page(fill: palette.light, if position == "over" {
      place-full-bleed(render-image(picture))
      place-text-panel(page-data, size, palette)
    } else if position == "beside" {
      place-full-bleed(place(top + left, block(
        width: geometry.width,
        height: geometry.height,
        place(bottom + left, draw-wave(geometry.width, 1.5in, palette.medium)),
      )))
      grid(
        columns: (auto, 1fr),
        rows: if size == none { auto } else { 100% },
        gutter: gap,
        align: horizon,
        render-bordered-image(picture), pad(bottom: 0.6in, text(if size == none { font-sizes.last() } else { size }, render-paragraphs(string))),
      )
    } else {
      let image-bottom = get-image-extent(picture) + geometry.vertical_margin
      if picture.kind == "banner" {
        place-full-bleed({
          place(top + left, render-image(picture))
          place(top + left, dy: image-bottom - wave-depth, draw-wave(geometry.width, 2 * wave-depth, palette.light))
        })
      } else {
        place-full-bleed({
          place(top + left, block(fill: palette.medium, draw-pattern(mix-medium-accent(palette), height: image-bottom * 0.8)))
          place(top + left, dy: image-bottom * 0.8 - wave-depth, draw-wave(geometry.width, 2 * wave-depth, palette.light))
        })
        place(top + center, render-bordered-image(picture))
      }
      v(get-image-extent(picture) + gap)
      if size == none {
        render-overflowing-text(page-data)
      } else {
        block(width: 100%, height: height, align(center + horizon, render-text-block(page-data, size, width)))
      }
    } + marker)
  }
  if string != "" and position == "separate" {
    render-text-page(page-data, size, palette, marker)
  } else if string != "" and position == "over" and size == none {
    render-text-page(page-data, find-page-font-size(page-data + (layout: "spread"), font-sizes.slice(-4)), palette, marker)
  }
}

// Limits every page to the lower quartile of the font sizes that fit, for a uniform appearance.
// A page's `text_scale` multiplies that size, as far as the text fits.
#let render-pages() = context {
  let max-sizes = data.pages.map(page-data => if page-data.text != "" { find-page-font-size(page-data, font-sizes) })
  let sorted-sizes = max-sizes.filter(size => size != none).sorted()
  let common-size = sorted-sizes.at(int(sorted-sizes.len() / 4), default: font-sizes.last())
  for (page-data, max-size) in data.pages.zip(max-sizes) {
    let size = if max-size != none { calc.min(max-size, common-size) }
    if page-data.text_scale != 1 and page-data.text != "" {
      let scaled-size = page-data.text_scale * if size == none { font-sizes.last() } else { size }
      let smaller-sizes = range(int(scaled-size.pt()) - 1, int(font-sizes.last().pt()) - 1, step: -1)
      size = find-page-font-size(page-data, (scaled-size, ..smaller-sizes.map(n => n * 1pt)))
    }
    render-page(page-data, size)
  }
}
