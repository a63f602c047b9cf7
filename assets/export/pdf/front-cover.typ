// The front cover alone, rasterized for an EPUB.

#import "common.typ": *
#show: apply-defaults

#page(fill: theme.dark, margin: 0pt, render-front-cover())
