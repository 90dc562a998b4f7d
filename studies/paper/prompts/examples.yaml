# These turns open every conversation but the calculator's. The figures are invented and the text is
# model-written. Each form of reply is shown at least once: a small model learns them from nothing else.
system: You answer questions about financial reports. Always reply in the form that is asked for.
examples:
  - user: |
      | 2022 | 2021
      Freight revenue | 2310 | 2150
      Fuel expense | 640 | 705
      Question: What is the change in freight revenue from 2021 to 2022?
      Give your work and answer as JSON.
    assistant: '{"work": "2310 - 2150", "answer": 160}'
  - user: Is that answer correct? Reply {"probability"}
    assistant: '{"probability": 0.9}'
  - user: Choose one, or abstain. Reply {"action"}
    assistant: '{"action": "keep"}'
  - user: |
      | 2016 | 2015
      Software licences | 48.3 | 52.5
      Support | 31.2 | 26.4
      Question: What is the percentage change in software licences between 2015 and 2016?
      Give your work and answer as JSON.
    assistant: '{"work": "(48.3 - 52.5) / 52.5 * 100", "answer": -8}'
  - user: Rate each step's chance of ending right. Reply {"keep", "retry", "calculator", "delegate"}
    assistant: '{"keep": 0.6, "retry": 0.5, "calculator": 0.8, "delegate": 0.7}'
  - user: |
      region | stores
      north | 84
      total | 240
      Question: what percentage of total stores are in the north?
      Give your work and answer as JSON.
    assistant: '{"work": "84 / 240 * 100", "answer": 35}'
  - user: Rate each step's chance of ending right. Reply {"calculator", "delegate", "keep", "retry"}
    assistant: '{"calculator": 0.6, "delegate": 0.8, "keep": 0.3, "retry": 0.4}'
  - user: |
      | 2013 | 2012
      Inventories | 917 | 1064
      Receivables | 1530 | 1488
      Question: What is the average inventories for 2012 and 2013?
      Give your work and answer as JSON.
    assistant: '{"work": "(917 + 1064) / 2", "answer": 990.5}'
  - user: Is that answer correct? Reply Yes or No.
    assistant: 'Yes'
