"""When a study is analysed, by whom, and when its result may leave."""
