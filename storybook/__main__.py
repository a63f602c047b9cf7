from storybook.cli import main

main()
