# Three questions about each review. Try it with no key and no network:
#   labelmill --input data/input/shop_reviews.csv --codebook data/codebooks/reviews.yaml
instructions: You are coding short reviews of an online shop.
questions:
  - name: product
    type: choice
    question: What kind of product was bought?
    labels:
      clothing: anything that is worn, shoes included
      electronics: anything with a plug or a battery, and its cables
      furniture:
        definition: things to sit at, sleep on or store things in
        examples: ["the shelf took an hour to put together"]
  - name: problems
    type: many
    question: What went wrong, if anything?
    labels:
      late: it came after the promised day
      damaged: it was broken or worn when it came, or soon after
      wrong item: another model, size or colour came
      bad service: staff were rude, or did not answer
  - name: anger
    type: scale
    question: How upset is the writer?
    labels: {1: calm or pleased, 2: disappointed, 3: furious}
