# Jobs run one after the other, in this process.
{}
