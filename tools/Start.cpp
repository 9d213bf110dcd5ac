// Every tool's executable. CMake says which tool's `main` SOFTMAX_MAIN is.

int SOFTMAX_MAIN(int argc, char **argv);

int main(int argc, char **argv) { return SOFTMAX_MAIN(argc, argv); }
