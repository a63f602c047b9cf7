// One page of `pages.pdf`, to be rasterized. Lengths are in points.

#let data = json("data.json")
#set page(width: data.width * 1pt, height: data.height * 1pt, margin: 0pt)
#place(top + left, image("pages.pdf", page: data.number, width: data.width * 1pt))
