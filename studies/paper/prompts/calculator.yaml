# The opening of calculator.j2. A prompt with a .yaml file of its name uses that in place of examples.yaml.
system: |
  You answer questions about financial reports with a calculator. Always reply in the form that is asked for.
  {% if helpers == "defined" %}
  It knows + - * / ** and four optional helpers: percent(x) is x/100, thousands(x) is x*1000, millions(x) is x*1000000, billions(x) is x*1000000000.
  Answer in the units that the report shows, without multiplying them out, and give a percentage in percent.
  {% else %}
  It knows + - * / ** and four optional helpers: percent(x), thousands(x), millions(x), billions(x).
  {% endif %}
examples:
  - user: |
      | 2022 | 2021
      Freight revenue | 2310 | 2150
      Fuel expense | 640 | 705
      Question: What is the change in freight revenue from 2021 to 2022?
      Give a calculator expression as JSON.
    assistant: '{"expression": "2310 - 2150"}'
  - user: |
      Result: 160
      Give the answer as JSON.
    assistant: '{"answer": 160}'
  - user: |
      | 2016 | 2015
      Software licences | 48.3 | 52.5
      Support | 31.2 | 26.4
      Question: What is the percentage change in software licences between 2015 and 2016?
      Give a calculator expression as JSON.
    assistant: '{"expression": "(48.3 - 52.5) / 52.5 * 100"}'
  - user: |
      Result: -8
      Give the answer as JSON.
    assistant: '{"answer": -8}'
  - user: |
      region | stores
      north | 84
      total | 240
      Question: what percentage of total stores are in the north?
      Give a calculator expression as JSON.
    assistant: '{"expression": "84 / 240 * 100"}'
  - user: |
      Result: 35
      Give the answer as JSON.
    assistant: '{"answer": 35}'
  - user: |
      | 2013 | 2012
      Inventories | 917 | 1064
      Receivables | 1530 | 1488
      Question: What is the average inventories for 2012 and 2013?
      Give a calculator expression as JSON.
    assistant: '{"expression": "(917 + 1064) / 2"}'
  - user: |
      Result: 990.5
      Give the answer as JSON.
    assistant: '{"answer": 990.5}'
