description: Word salience on NewsRoom
extends: [parts/newsroom.yaml, parts/salience.yaml]
