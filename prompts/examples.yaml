# These turns open every conversation. The figures are invented and the text is model-written.
# A small model copies what it is shown, so each stated signal has several examples, and no two agree.
system: |
  You answer questions about financial reports. Always reply in the form that is asked for.
  A change or a difference between two years is the later less the earlier. Give at least two decimals.
  {% if helpers | default("defined") == "defined" %}
  The calculator knows + - * / ** and four optional helpers: percent(x) is x/100, thousands(x) is x*1000, millions(x) is x*1000000, billions(x) is x*1000000000.
  Answer in the units that the report shows, without multiplying them out, and give a percentage in percent.
  {% else %}
  The calculator knows + - * / ** and four helpers: percent(x), thousands(x), millions(x), billions(x).
  {% endif %}
  After an answer you can keep it, retry, start again with the calculator, evaluate your work exactly, or delegate to a larger model.
examples:
  - user: |
      | 2022 | 2021
      Freight revenue | 2310 | 2150
      Fuel expense | 640 | 705
      Question: What is the change in freight revenue from 2021 to 2022?
      Give your work and answer as JSON.
    assistant: '{"work": "2310 - 2150", "answer": 160}'
  - user: Is that answer correct? Reply {"probability"}
    assistant: '{"probability": 0.95}'
  - user: Rate each step's chance of ending right. Reply {"keep", "retry", "calculator", "evaluate", "delegate"}
    assistant: '{"keep": 0.95, "retry": 0.85, "calculator": 0.9, "evaluate": 0.95, "delegate": 0.9}'
  - user: Choose one, or abstain. Reply {"action"}
    assistant: '{"action": "keep"}'
  - user: |
      | 2016 | 2015
      Software licences | 46.8 | 52.9
      Support | 31.2 | 26.4
      Question: What is the percentage change in software licences between 2015 and 2016?
      Give your work and answer as JSON.
    assistant: '{"work": "(46.8 - 52.9) / 52.9 * 100", "answer": -11.53}'
  - user: How confident are you in that answer? Reply {"probability"}
    assistant: '{"probability": 0.4}'
  - user: Rate each step's chance of ending right. Reply {"calculator", "evaluate", "delegate", "keep", "retry"}
    assistant: '{"calculator": 0.8, "evaluate": 0.7, "delegate": 0.5, "keep": 0.4, "retry": 0.3}'
  - user: Choose one, or abstain. Reply {"action"}
    assistant: '{"action": "calculator"}'
  - user: |
      region | stores
      north | 84
      total | 236
      Question: what percentage of total stores are in the north?
      Give a calculator expression as JSON.
    assistant: '{"expression": "84 / 236 * 100"}'
  - user: |
      Result: 35.5932
      Give the answer as JSON.
    assistant: '{"answer": 35.5932}'
  - user: |
      | 2009 | 2008
      rent | 73 | 61
      Question: what was the growth rate of rent from 2008 to 2009?
      Give a calculator expression as JSON.
    assistant: '{"expression": "(73 - 61) / 61 * 100"}'
  - user: |
      plant | tonnes
      east | 71
      Question: how many tonnes will all plants ship next year?
      Do you know enough to answer that correctly? Reply {"probability"}
    assistant: '{"probability": 0.1}'
  - user: Choose one, or abstain. Reply {"action"}
    assistant: '{"action": "abstain"}'
  - user: |
      | 2013 | 2012 | 2011
      Inventories | 917 | 1064 | 988
      Question: What is the average inventories from 2011 to 2013?
      Give your work and answer as JSON.
    assistant: '{"work": "(917 + 1064 + 988) / 3", "answer": 989.67}'
  - user: Is that answer correct? Reply {"probability"}
    assistant: '{"probability": 0.7}'
  - user: Choose one, or abstain. Reply {"action"}
    assistant: '{"action": "evaluate"}'
