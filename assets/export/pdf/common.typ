// Shared by all templates: input data, typography, ornaments, image frames and the covers.

#let data = json("data.json")
#let geometry = data.geometry.pairs().map(((name, inches)) => (name, inches * 1in)).to-dict()
#let text-width = geometry.width - geometry.inner_margin - geometry.outer_margin
#let text-height = geometry.height - 2 * geometry.vertical_margin
#let border-width = data.border_width * 1in
#let text-color = rgb("#2b2622")
#let parse-palette(palette) = palette.pairs().map(((name, hex)) => (name, rgb(hex))).to-dict()
#let theme = parse-palette(data.palette)
#let is-right-to-left = data.is_right_to_left
#let title-font = ("Playpen Sans", "Literata")

#let apply-defaults(body) = {
  set document(title: data.title, author: if data.byline == "" { () } else { data.byline }, date: none)
  set page(
    width: geometry.width,
    height: geometry.height,
    binding: if is-right-to-left { right } else { left },
    margin: (inside: geometry.inner_margin, outside: geometry.outer_margin, y: geometry.vertical_margin),
  )
  set text(font: (data.font_family, "Literata"), fill: text-color, lang: data.translations.language_code, hyphenate: false)
  set text(dir: if is-right-to-left { rtl } else { ltr })
  set par(leading: 0.8em, spacing: 1.5em, linebreaks: "optimized")
  set block(spacing: 0pt)
  body
}

// Adds break opportunities to runs of 25 or more characters, so that they cannot overflow the page.
#let allow-word-breaks(string) = {
  show regex("[\\p{Latin}\\p{Greek}\\p{Cyrillic}\\p{P}\\p{N}\\p{Sm}]{25,}"): run => {
    run.text.clusters().map(box).join()
  }
  string
}

// In a right-to-left book, a text with no right-to-left letters keeps its own direction.
#let render-paragraphs(string) = {
  set text(dir: ltr) if is-right-to-left and regex("[\\p{Arabic}\\p{Hebrew}\\p{Syriac}\\p{Thaana}\\p{Nko}]") not in string
  allow-word-breaks(string.split(regex("\n\\s*\n")).map(par).join())
}

// Returns the first of `sizes` at which `string` fits `width` by `height`, or none. Needs context.
#let find-font-size(string, sizes, width, height) = {
  if string.len() > 6000 { return none }
  let longest-words = string.split().sorted(key: word => word.len()).rev()
  let longest-words = longest-words.slice(0, calc.min(3, longest-words.len())).filter(word => word.len() < 50)
  sizes.find(size => (
    measure(text(size, render-paragraphs(string)), width: width).height <= height
      and longest-words.all(word => word.clusters().len() >= 25 or measure(text(size, word)).width <= width)
  ))
}

// Narrows `body` as far as possible without adding a line, to avoid a short last line. Needs context.
#let balance-lines(body, width) = {
  let height = measure(body, width: width).height
  let percent = range(60, 100, step: 4).find(percent => (
    measure(body, width: width * percent / 100).height <= height + 0.1pt
  ))
  block(width: if percent == none { width } else { width * percent / 100 }, body)
}

// Renders centered text at the first of `sizes` that fits, or scaled down from the last one.
#let render-fitted-text(string, sizes, width, height) = context {
  set align(center)
  let size = find-font-size(string, sizes, width, height)
  let body = balance-lines(text(if size == none { sizes.last() } else { size }, render-paragraphs(string)), width)
  let ratio = height / calc.max(height, measure(body).height)
  if ratio < 1 { scale(ratio * 100%, reflow: true, box(height: height / ratio, body)) } else { body }
}

// Renders centered display type at the largest size, up to `max-size` points, that fits.
#let render-headline(string, max-size, width, height, fill) = {
  set text(font: title-font, weight: "bold", fill: fill)
  set par(leading: 0.5em)
  set align(center)
  context {
    let sizes = range(max-size, 7, step: -2).map(size => size * 1pt)
    let size = find-font-size(string, sizes, width, height)
    let size = if size == none { sizes.last() } else { size }
    let body = text(size, render-paragraphs(string))
    if string.split().len() > 3 { balance-lines(body, width) } else { block(width: width, body) }
  }
}

#let draw-star(size, fill, rotation: 0deg) = polygon(
  fill: fill,
  stroke: (paint: fill, thickness: size / 7, join: "round"),
  ..range(10).map(vertex => {
    let radius = size * if calc.even(vertex) { 0.5 } else { 0.25 }
    let angle = vertex * 36deg + rotation
    (size / 2 + radius * calc.sin(angle), size / 2 - radius * calc.cos(angle))
  }),
)

#let draw-ornament(fill) = {
  let dot = circle(radius: 2.2pt, fill: fill)
  grid(columns: 3, gutter: 10pt, align: horizon, dot, draw-star(15pt, fill), dot)
}

// Draws stars and dots on a jittered grid. `fill` must be opaque, as print services reject transparency.
// If `can-clip` is false, no shape crosses the top or bottom edge.
#let draw-pattern(fill, width: geometry.width, height: geometry.height, can-clip: true) = {
  let cell-size = 0.95in
  let hash-to-unit(seed) = calc.fract(calc.abs(calc.sin(seed * 12.9898) * 43758.5453))
  block(width: width, height: height, clip: true, {
    for row in range(int(height / cell-size) + 2) {
      for column in range(int(width / cell-size) + 2) {
        let seed = row * 31 + column + 1
        let y-offset = cell-size * (row + if can-clip { -0.2 } else { 0.15 } + hash-to-unit(seed + 0.5) * 0.4)
        if not can-clip and y-offset + 20pt > height { continue }
        place(
          top + left,
          dx: cell-size * (column - calc.rem(row, 2) / 2 + hash-to-unit(seed) * 0.4),
          dy: y-offset,
          if calc.rem(column + 2 * row, 3) == 0 {
            draw-star(11pt + 7pt * hash-to-unit(seed + 0.2), fill, rotation: hash-to-unit(seed + 0.7) * 72deg)
          } else {
            circle(radius: 2pt + 2pt * hash-to-unit(seed + 0.2), fill: fill)
          },
        )
      }
    }
  })
}

#let mix-dark-accent(palette) = color.mix((palette.dark, 86%), (palette.light, 14%), space: rgb)
#let mix-medium-accent(palette) = color.mix((palette.medium, 45%), (palette.light, 55%), space: rgb)

#let render-image(picture, radius: 0pt) = block(
  width: picture.width * 1in,
  height: picture.height * 1in,
  clip: true,
  radius: radius,
  place(top + left, dx: -picture.crop_left * 1in, dy: -picture.crop_top * 1in, block(
    width: picture.image_width * 1in,
    height: picture.image_height * 1in,
    image(picture.file, alt: picture.alt, width: 100%, height: 100%, fit: "stretch"),
  )),
)

#let render-bordered-image(picture) = block(
  fill: white,
  inset: border-width,
  radius: border-width * 1.3,
  breakable: false,
  render-image(picture, radius: border-width / 2),
)

#let wave-depth = 0.2in

// Draws a filled rectangle with a wavy top edge.
#let draw-wave(width, height, fill) = curve(
  fill: fill,
  curve.move((0pt, wave-depth * 0.55)),
  curve.cubic((width * 0.3, -wave-depth * 1.1), (width * 0.62, wave-depth * 2), (width, wave-depth * 0.2)),
  curve.line((width, height)),
  curve.line((0pt, height)),
  curve.close(mode: "straight"),
)

// Renders one panel. The caller fills the page with `theme.dark`.
#let render-front-cover() = block(width: geometry.width, height: geometry.height, {
  let picture = data.cover
  let left-margin = if is-right-to-left { geometry.outer_margin } else { geometry.inner_margin }
  let place-title(y-offset, height) = place(top + left, dx: left-margin, dy: y-offset, block(
    width: text-width,
    height: height,
    align(center + horizon, {
      let has-byline = data.byline != ""
      render-headline(data.title, 60, text-width, height * if has-byline { 0.54 } else { 0.8 }, theme.light)
      if has-byline {
        v(height * 0.05 + 14pt)
        set text(style: "italic", fill: theme.light)
        set par(leading: 0.5em)
        context {
          let size = find-font-size(data.byline, (18pt, 15pt, 12pt, 10pt), text-width, height * 0.2)
          text(if size == none { 8pt } else { size }, render-paragraphs(data.byline))
        }
      }
    }),
  ))
  if picture != none and picture.kind == "banner" {
    let wave-top = picture.height * 1in - wave-depth
    let remaining-height = geometry.height - wave-top
    let title-height = calc.max(0.9in, remaining-height - wave-depth - geometry.vertical_margin * 0.85)
    let waves = block(width: geometry.width, height: geometry.height, {
      place(top + left, dy: wave-top - 5pt, draw-wave(geometry.width, 2 * wave-depth, theme.medium))
      place(top + left, dy: wave-top, draw-wave(geometry.width, remaining-height, theme.dark))
    })
    if data.title_position == "top" {
      place(bottom + left, render-image(picture))
      place(top + left, rotate(180deg, waves))
      place-title(geometry.vertical_margin * 0.85, title-height)
    } else {
      place(top + left, render-image(picture))
      place(top + left, waves)
      place-title(wave-top + wave-depth, title-height)
    }
  } else {
    place(top + left, draw-pattern(mix-dark-accent(theme)))
    if picture == none {
      place-title(geometry.height * 0.25, geometry.height * 0.45)
    } else {
      let (image-height, title-height) = (text-height * 0.7, text-height * 0.27)
      let (title-y, image-y) = if data.title_position == "bottom" { (text-height - title-height, 0pt) } else { (0pt, text-height - image-height) }
      place-title(geometry.vertical_margin + title-y, title-height)
      place(top + left, dx: left-margin, dy: geometry.vertical_margin + image-y, block(
        width: text-width,
        height: image-height,
        align(center + horizon, rotate(-2deg, render-bordered-image(picture))),
      ))
    }
  }
})

// Renders one panel, with `reserved-height` left plain above the bottom margin for a barcode.
#let render-back-cover(reserved-height: 0pt) = block(width: geometry.width, height: geometry.height, {
  let height = text-height - reserved-height
  let pattern-height = if reserved-height > 0pt { geometry.vertical_margin + height } else { geometry.height }
  place(top + left, draw-pattern(mix-dark-accent(theme), height: pattern-height, can-clip: reserved-height == 0pt))
  let left-margin = if is-right-to-left { geometry.inner_margin } else { geometry.outer_margin }
  place(top + left, dx: left-margin, dy: geometry.vertical_margin, block(width: text-width, height: height, align(center + horizon, {
    let picture = data.back_cover
    if picture != none { rotate(2deg, render-bordered-image(picture)) } else { draw-ornament(theme.medium) }
    v(0.45in)
    set text(style: "italic", fill: theme.light)
    let blurb-height = height - 0.8in - if picture != none { picture.height * 1in } else { 0in }
    render-fitted-text(data.blurb, (20pt, 18pt, 16pt, 14pt, 12pt, 11pt), text-width * 0.9, blurb-height)
  })))
})
