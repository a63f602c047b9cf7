// Imposes the pages of `pages.pdf` in pairs. `sides` has the page numbers of each side of a sheet.

#import "common.typ": *
#show: apply-defaults
#set page(width: 2 * geometry.width, margin: 0pt)

#for side in data.sides {
  page(for (index, number) in side.enumerate() {
    place(top + left, dx: index * geometry.width, image("pages.pdf", page: number, width: geometry.width))
  })
}
