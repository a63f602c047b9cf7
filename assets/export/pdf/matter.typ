// The one-page parts before and after the story. `page_sequence.py` selects them by name.

#import "pages.typ": *

#let translations = data.translations
#let heading-height = 0.85in
#let ruled-line = line(length: 100%, stroke: (paint: theme.medium, thickness: 1.2pt, cap: "round"))

#let render-heading(string, max-size: 26, width: text-width) = if string == "" { draw-ornament(theme.medium) } else {
  render-headline(string, max-size, width, 0.5in, theme.dark)
}

#let render-centered-page(body) = page(fill: theme.light, align(center + horizon, body))

#let render-activity-page(marker, title, body) = page(fill: theme.light, marker + grid(
  columns: 100%,
  rows: (heading-height, 1fr),
  align: center,
  render-heading(title), body,
))

#let render-gallery() = {
  let pictures = data.pages.map(page-data => page-data.picture).filter(picture => picture != none)
  let get-aspect(picture) = picture.image_width / picture.image_height
  let get-cell(columns) = (text-width / columns, (text-height - heading-height) / calc.ceil(pictures.len() / columns))
  // Limited to the size on its story page, so that the resolution is at least as high.
  let get-width(picture, cell) = calc.min(cell.first() - 0.14in, (cell.last() - 0.14in) * get-aspect(picture), picture.image_width * 1in)
  let columns = range(1, calc.min(pictures.len(), 14) + 1)
    .sorted(key: columns => pictures.map(picture => calc.max(0pt, get-width(picture, get-cell(columns)))).sum())
    .last()
  let cell = get-cell(columns)
  for row in pictures.chunks(columns) {
    grid(columns: (cell.first(),) * row.len(), rows: cell.last(), align: center + horizon, ..row.map(picture => {
      let width = get-width(picture, cell)
      block(radius: 5pt, clip: true, image(picture.file, alt: picture.alt, width: width, height: width / get-aspect(picture), fit: "stretch"))
    }))
  }
}

#let draw-card(radius) = rect(width: 100%, height: 100%, radius: radius, fill: white, stroke: 2pt + theme.medium)

#let parts = (
  cover: marker => page(fill: theme.dark, margin: 0pt, marker + render-front-cover()),
  back: marker => page(fill: theme.dark, margin: 0pt, marker + render-back-cover()),
  bookplate: marker => {
    let width = calc.min(4.6in, text-width)
    render-patterned-page(theme, marker + align(center + horizon, block(width: width, fill: theme.light, inset: 0.5in, radius: 0.25in, {
      render-heading(translations.belongs_to, max-size: 22, width: width - 1in)
      v(0.85in)
      ruled-line
    })))
  },
  title: marker => render-centered-page({
    marker
    render-headline(data.title, 48, text-width, text-height * 0.4, theme.dark)
    v(0.5in)
    draw-ornament(theme.medium)
    v(0.5in)
    set text(style: "italic")
    render-fitted-text(data.byline, (18pt, 14pt), text-width, text-height * 0.25)
  }),
  copyright: marker => page(fill: theme.light, align(center + bottom, {
    marker
    draw-ornament(theme.medium)
    v(0.25in)
    render-fitted-text(data.title + "\n\n" + data.copyright, (11pt, 10pt, 9pt), text-width * 0.8, text-height - 0.6in)
  })),
  dedication: marker => render-centered-page({
    marker
    set text(style: "italic")
    render-fitted-text(data.dedication, (22, 20, 18, 16, 14, 12).map(n => n * type-scale * 1pt), text-width * 0.85, text-height - 1.2in)
    v(0.5in)
    draw-ornament(theme.medium)
  }),
  end: marker => page(fill: theme.dark, background: draw-pattern(mix-dark-accent(theme)), align(center + horizon, {
    marker
    if translations.the_end != "" {
      render-headline(translations.the_end, 54, text-width, 2in, theme.light)
      v(0.45in)
    }
    draw-ornament(theme.medium)
  })),
  author: marker => render-centered-page({
    marker
    let (picture, height) = (data.author_picture, text-height - 1in)
    if picture != none {
      rotate(-2deg, render-bordered-image(picture))
      v(0.4in)
      height -= picture.height * 1in + 2 * border-width + 0.4in
    }
    render-heading(if translations.author_heading != "" { translations.author_heading } else { data.byline })
    v(0.35in)
    render-fitted-text(data.about_author, (16pt, 14pt, 12pt, 11pt), text-width * 0.85, height)
  }),
  gallery: marker => render-activity-page(marker, translations.retelling_heading, render-gallery()),
  drawing: marker => render-activity-page(marker, translations.drawing_heading, draw-card(0.2in)),
  writing: marker => {
    let line-count = int(text-height / 0.7in)
    let lines = grid(columns: 100%, rows: (1fr,) * line-count, align: bottom, ..(ruled-line,) * line-count)
    render-activity-page(marker, translations.writing_heading, lines)
  },
  autographs: marker => {
    let cards = grid(columns: (1fr, 1fr), rows: (1fr,) * 3, gutter: 0.2in, ..(draw-card(0.3in),) * 6)
    render-activity-page(marker, translations.autographs_heading, cards)
  },
)

#let render-part(name) = parts.at(name)(mark-page(name))
