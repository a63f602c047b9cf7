// The wraparound cover: back, spine and front. `geometry` describes one panel, back or front.

#import "common.typ": *
#show: apply-defaults

#let spine-width = data.spine_width * 1in
#let barcode-height = 1.25in

#set page(width: 2 * geometry.width + spine-width, margin: 0pt, fill: theme.dark)

#let (back-x, front-x) = (0pt, geometry.width + spine-width)
#if is-right-to-left { (back-x, front-x) = (front-x, back-x) }

#place(top + left, dx: back-x, render-back-cover(reserved-height: barcode-height))

#if data.has_spine_text {
  // The fold position has a tolerance of 1/16 inch on each side.
  let size = calc.min(14pt, spine-width - 0.125in)
  set text(size, font: title-font, weight: "bold", fill: theme.light)
  context if size >= 4pt and measure(data.title).width <= text-height {
    place(center + horizon, rotate(90deg, reflow: true, box(width: text-height, data.title)))
  }
}

#place(top + left, dx: front-x, render-front-cover())
