#include "Data/Passages.h"

namespace lathe {

ArrayRef<Exchange> builtInExchanges() {
  static constexpr auto kAll = std::to_array<Exchange>({
      {"What is the difference between weather and climate?",
       "Weather describes the state of the atmosphere at a particular time and place: "
       "whether it is raining in Lisbon this afternoon, or how cold it will be tomorrow "
       "morning. Climate is the pattern that weather follows over many years, usually thirty"
       " or more. A desert can have a rainy day, but its climate is still dry. Scientists "
       "measure both with the same instruments, such as thermometers, barometers and "
       "satellites, but they ask different questions. A forecaster wants to know what will "
       "happen this week, while a climate researcher wants to know how the averages and the "
       "extremes are changing from one decade to the next."},
      {"Hello! Can you suggest something simple to cook tonight?",
       "Of course! A tomato and lentil soup takes about 35 minutes and needs only one pot.\n\n"
       "1. Chop an onion and two carrots, and fry them gently in olive oil.\n2. Add 200 grams"
       " of red lentils, a can of tomatoes and a litre of water.\n3. Let it simmer until the "
       "lentils are soft, stirring now and then.\n4. Season with salt, pepper and a little "
       "lemon juice.\n\nIt goes well with toasted bread, and any leftovers will keep in the "
       "fridge for three days. Would you like a version with meat, or one that is a bit "
       "spicier?"},
      {"Write a Python function that counts the words in a file.",
       "Here is a short one:\n\n```python\nfrom collections import Counter\n\ndef "
       "count_words(path):\n    \"\"\"Return how often each word occurs.\"\"\"\n    counts = "
       "Counter()\n    with open(path, encoding=\"utf-8\") as file:\n        for line in file:"
       "\n            counts.update(line.lower().split())\n    return counts\n\nfor word, n in "
       "count_words(\"notes.txt\").most_common(10):\n    print(f\"{word}: {n}\")\n```\n\nIt reads "
       "the file one line at a time, so it also works for large files."},
      {"Tell me a story.",
       "The ferry was late again, and the old keeper had already lit the lamp when she saw a"
       " small boat drifting toward the rocks. She pulled on her coat and ran down the "
       "steps. \"Throw me the rope!\" she shouted, but the wind carried her voice away. The "
       "boy in the boat looked up, frightened, and then he understood. On the third try she "
       "caught it. Later, while he sat by the stove with a blanket around his shoulders, he "
       "told her that he had only wanted to see where the light came from. She laughed, "
       "poured him some tea, and took him up to the top of the tower."},
      {"A train travels 240 km in 3 hours. How far does it go in 5 hours?",
       "First find the speed: 240 / 3 = 80 km per hour. In 5 hours the train covers 80 * 5 ="
       " 400 km.\n\nMore generally, if the speed v is constant, the distance d after a time t "
       "is d = v * t. You can check the answer by comparing ratios, because 400 / 240 and 5 "
       "/ 3 are both about 1.67. If the train stopped for 30 minutes along the way, it would"
       " be moving for only 4.5 hours, and the distance would fall to 360 km. Remember to "
       "use the same units throughout, since mixing minutes and hours is the most common "
       "mistake."},
      {"Why did the printing press matter?",
       "Before the middle of the fifteenth century, books in Europe were copied by hand, "
       "which made them rare and expensive. Movable type had been used earlier in China and "
       "Korea, but the press that was developed in Mainz around 1450 spread with remarkable "
       "speed. Within fifty years, workshops in Venice, Paris and London had produced "
       "millions of volumes. Prices fell, more people learned to read, and scholars in "
       "different countries could refer to the same page of the same edition. Historians "
       "often link this change to the Reformation, to the growth of modern science, and to "
       "the rise of newspapers."},
      {"Please draft an email to my team, and translate the greeting.",
       "Subject: Meeting moved to Thursday\n\nDear all,\n\nOur quarterly review will now take "
       "place on Thursday, 14 March, at 10:30 in Room B. Please send me your sales figures "
       "and any questions about the budget by Tuesday evening. If you cannot attend, let me "
       "know, and I will share the notes afterwards.\n\nBest regards\n\nIn French you could "
       "begin with \"Bonjour à tous, j'espère que vous allez bien\", in Spanish with \"Hola a "
       "todos, espero que estén bien\", and in German with \"Liebe Kolleginnen und Kollegen\"."},
      {"I have trouble sleeping. What can I do?",
       "I'm sorry to hear that. Many people find it helpful to go to bed and get up at the "
       "same time every day, even at weekends. Try to keep your bedroom cool, dark and "
       "quiet, and avoid coffee after lunch, because caffeine stays in the body for several "
       "hours. Regular exercise also helps, as long as it isn't too close to bedtime. If "
       "your mind is racing, write your worries down or read something relaxing instead of "
       "looking at your phone. However, if the problem lasts for more than a few weeks, or "
       "affects your work or your mood, you should talk to a doctor."},
      {"How do bees make honey?",
       "Worker bees fly from flower to flower and collect nectar, a thin liquid that is rich"
       " in sugar. They carry it home in a special stomach, where enzymes begin to break it "
       "down. Back in the hive, they pass the nectar to other bees, which spread it in the "
       "cells of the comb and fan it with their wings until most of the water has "
       "evaporated. When it is thick enough, each cell is sealed with wax. The colony lives "
       "on this store during the winter, when there are no flowers. A single bee makes only "
       "a tiny amount in her life, so a jar of honey is the work of many thousands."},
  });
  return kAll;
}

} // namespace lathe
