// A program that would load Python for itself, and gives Python's names to its pointers.
const char* (*Py_GetVersion)(void);
void* PyCode_Type;

int main(void) { return 0; }
